/* One build of the kernels against plain references. Every buffer has its exact size, so that the
 * sanitizers see any access past it. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "float_mode.h"
#include "kernels.c"

#define EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define CHECK(condition)                                                                           \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

static void *owned[64];
static int owned_count;

#if defined(_WIN32)
#define posix_memalign(into, alignment, bytes) !(*(into) = _aligned_malloc(bytes, alignment))
#define free _aligned_free
#endif

static void *memory(size_t bytes) {
    CHECK(!posix_memalign(&owned[owned_count], 64, bytes ? bytes : 1));
    return memset(owned[owned_count++], 0, bytes);
}

static void free_all(void) {
    while (owned_count) free(owned[--owned_count]);
}

static real *numbers(size_t count, int percent_nonzero) {
    real *values = memory(count * sizeof(real));
    for (size_t i = 0; i < count; i++)
        values[i] = rand() % 100 < percent_nonzero ? (real)(rand() % 17 - 8) / 8 : 0;
    return values;
}

/* Multiples of 1/8 add up exactly, so the results must be equal. */
static void test_product(int rows, int depth, int columns, bool transposed, bool sparse) {
    const size_t a_stride = stride_for(depth), stride = stride_for(columns);
    Product m = {.rows = rows,
                 .depth = depth,
                 .columns = columns,
                 .a_row = a_stride,
                 .a_step = 1,
                 .b_transposed = transposed,
                 .b_stride = transposed ? a_stride : stride,
                 .c_stride = stride,
                 .scale_stride = stride};
    real *a = numbers(rows * a_stride, 30), *pack = memory(PACK_BYTES);
    m.a = a, m.b = numbers((transposed ? columns : depth) * m.b_stride, 100);
    m.start = rand() % 2 ? numbers(stride, 100) : NULL;
    m.scale = rand() % 2 ? numbers(rows * stride, 100) : NULL;
    real *expected = m.c = numbers(rows * stride, 100);
    multiply_plainly(&m);
    m.c = numbers(rows * stride, 100);
    Zeros zeros = {.by_row = {memory(rows * words_for(depth) * 8), words_for(depth), rand() % 2}};
    find_zeros(&zeros, (Matrix){a, a_stride}, rows, depth, sparse ? 101 : 0);
    if (zeros.sparse) multiply_sparse(&m, zeros.by_row, pack, &(Upcoming){0});
    else multiply(&m, pack);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) CHECK(m.c[i * stride + j] == expected[i * stride + j]);
    free_all();
}

static void test_function(vec (*fast)(vec), long double (*plain)(long double)) {
    for (int i = -4000; i <= 4000; i++) {
        const real x = (real)(i % 2 ? i / 50.0 : copysign(pow(10, abs(i) / 200.0 - 18.2), i));
        const real expected = (real)plain(x), found = fast(splat(x))[LANES - 1];
        CHECK(found == expected || (isnan(found) && isnan(expected)) ||
              fabs(found - expected) <= 3 * EPSILON * fabs(expected));
    }
    CHECK(isnan(fast(splat(NAN))[0]));
}

#define OUT_OF_LINE(name)                                                                          \
    static vec call_##name(vec x) { return op_##name(x); }
OUT_OF_LINE(exp)
OUT_OF_LINE(expm1)
OUT_OF_LINE(log)
OUT_OF_LINE(log1p)
OUT_OF_LINE(tanh)
OUT_OF_LINE(erf)
OUT_OF_LINE(sin)
OUT_OF_LINE(cos)

static void test_large_angles(void) {
    static volatile real angle = 0x1p100; /* so that the compiler does not work them out */
    CHECK(fabs(call_sin(splat(angle))[0] + 0.8721836054182673) <= 3 * EPSILON);
    CHECK(fabs(call_cos(splat(angle))[0] - 0.48917865697472146) <= 3 * EPSILON);
}

static bool is_sparse;

static void compress(Examples *examples, int inputs) {
    const real *x = examples->x;
    size_t count = 0;
    for (int64_t i = 0; i < examples->rows * inputs; i++) count += x[i] != 0;
    int64_t *starts = memory((examples->rows + 1) * sizeof(int64_t)), entry = 0;
    int32_t *columns = memory(count * sizeof(int32_t));
    real *values = memory(count * sizeof(real));
    for (int64_t i = 0; i < examples->rows; starts[++i] = entry)
        for (int j = 0; j < inputs; j++)
            if (x[i * inputs + j] != 0) columns[entry] = j, values[entry++] = x[i * inputs + j];
    examples->x = values, examples->starts = starts, examples->columns = columns;
}

#define NUMBER(number, arity, name) name##_operation = number,
enum { OPERATIONS(NUMBER) };

/* Whether train_network also scales, drops and clips. */
static bool with_stages;
static bool share_output;
static int row_parts = 1;
static const Embedding *embedding;

/* Trains a ReLU classifier, and returns its plain weights and the cost before and after. */
static real *train_network(int layers, const int *sizes, int parts, bool slice_inputs, int batch,
                           double costs[2]) {
    /* Interpreted formulas. Values are numbered: inputs, outputs, scalars, registers. */
    static const real zero_one[] = {0, 1};
    static const Instruction relu_code[] = {{maximum_operation, 1, {0, 2}}};
    static const Instruction slope_code[] = {{maximum_operation, 5, {0, 3}},
                                             {if_less_operation, 2, {3, 0, 4, 3}}};
    static const Instruction loss_code[] = {{negative_operation, 4, {1}},
                                            {multiply_operation, 2, {4, 0}}};
    const Formula relu = {-1, 1, 2, 1, 1, 0, relu_code, (int[]){1}, zero_one};
    const Formula with_slope = {-1, 1, 2, 2, 2, 1, slope_code, (int[]){5, 2}, zero_one};
    const Formula loss = {-1, 2, 0, 2, 2, 1, loss_code, (int[]){2, 4}, NULL};
    const Formula sgd = {.builtin = 0, .inputs = 3, .scalars = 2, .outputs = 2};
    Pace paces[2] = {0};
    Network net = {.kernels = &KERNELS,
                   .inputs = embedding ? embedding->plain + embedding->ranks + embedding->categories
                                       : sizes[0],
                   .embedding = embedding,
                   .layers = layers,
                   .sizes = sizes,
                   .activations = (Formula[]){relu, relu, relu},
                   .hidden = (Formula[]){with_slope, with_slope},
                   .loss = &loss,
                   .update = &sgd,
                   .softmax = true,
                   .loss_input = LOG_SOFTMAX,
                   .parts = parts,
                   .slice_inputs = slice_inputs,
                   .share_output = share_output && parts > 1,
                   .row_parts = row_parts,
                   .turns = 1,
                   .training = paces,
                   .inference = paces + 1};
    static const Instruction add_code[] = {{add_operation, 3, {0, 1}}};
    static const Instruction clip_code[] = {{minimum_operation, 1, {0, 2}}};
    const Formula add = {-1, 3, 0, 1, 1, 0, add_code, (int[]){3}, NULL};
    const Formula clip = {-1, 1, 1, 1, 1, 0, clip_code, (int[]){1}, (real[]){0.9f}};
    const Dropout dropouts[] = {{1, 1u << 28, 1}, {2, 1u << 28, 1}};
    if (with_stages) {
        const size_t input_bytes = stride_for(sizes[0]) * sizeof(real);
        const size_t output_bytes = sizes[layers] * sizeof(vec);
        if (!embedding)
            net.input_scaling = (Scaling){&add, memory(input_bytes), memory(input_bytes)};
        net.targets = net.outputs = (Scaling){&add, memory(output_bytes), memory(output_bytes)};
        net.dropouts = dropouts;
        net.clipping = &clip;
    }
    size_t plain_size = 0;
    for (int layer = 0; layer < layers; layer++)
        plain_size += (sizes[layer] + 1) * stride_for(sizes[layer + 1]);
    srand(1);
    real *plain = net.plain = numbers(plain_size, 100);
    for (size_t i = 0; i < plain_size; i++) plain[i] = plain[i] / 8 + (real)(rand() % 997) / 1e5f;
    net.slot_size = slot_size(&net);
    net.state = memory(2 * net.slot_size * sizeof(real));
    exchange(&net, net.state, plain, false);
    if (embedding) {
        memcpy((real *)net.state + embedding_at(&net), numbers(embedding->parameters, 100),
               embedding->parameters * sizeof(real));
        net.tables = memory(tables_bytes(&net));
        fill_tables(&net);
    }

    const int rows = 2 * batch + 1, outputs = sizes[layers];
    real *y = memory(rows * outputs * sizeof(real)), *scalars = memory(3 * 2 * 2 * sizeof(real));
    int64_t *order = memory(rows * sizeof(int64_t));
    for (int i = 0; i < rows; i++) y[i * outputs + 1] = 1, order[i] = rows - 1 - i;
    for (int i = 0; i < 6; i++) scalars[2 * i] = 0.5f, scalars[2 * i + 1] = 0.01f;
    real *x = numbers(rows * net.inputs, embedding ? 100 : 20);
    for (int i = 0; embedding && i < rows; i++) /* past both ends of every table */
        for (int j = embedding->plain; j < net.inputs; j++) x[i * net.inputs + j] *= 9;
    Examples examples = {.rows = rows, .x = x, .y = y};
    if (is_sparse) compress(&examples, net.inputs);
    void *scratch = memory(infer_bytes(&net, rows, is_sparse, 2));
    CHECK(infer(&net, &examples, &costs[0], 2, scratch) == DONE);
    double losses[3];
    CHECK(train(&net, &examples, order, rows, batch, 1, scalars, losses, NULL,
                memory(train_bytes(&net, batch, is_sparse))) == DONE);
    CHECK(state_is_finite(&net));
    exchange(&net, net.state, plain, true);
    if (embedding) fill_tables(&net);
    CHECK(infer(&net, &examples, &costs[1], 2, scratch) == DONE);
    examples.y = NULL;
    CHECK(infer(&net, &examples, y, 2, scratch) == DONE);
    return plain;
}

/* A negative number of parts is that many row parts. */
static void test_training(int layers, const int *sizes, int parts, bool slice_inputs, int batch) {
    double alone[2], together[2];
    const real *expected = train_network(layers, sizes, 1, false, batch, alone);
    row_parts = parts < 0 ? -parts : 1;
    const real *found = train_network(layers, sizes, most(parts, 1), slice_inputs, batch, together);
    row_parts = 1;
    CHECK(alone[1] < alone[0] && fabs(together[1] - alone[1]) <= 100 * EPSILON * alone[1]);
    for (int j = 0; j < sizes[1]; j++) CHECK(fabs(found[j] - expected[j]) <= 10 * EPSILON);
    free_all();
}

static void test_sparse_training(int layers, const int *sizes, int parts, int batch) {
    double dense[2], sparse[2];
    const real *expected = train_network(layers, sizes, parts, false, batch, dense);
    is_sparse = true;
    const real *found = train_network(layers, sizes, parts, false, batch, sparse);
    is_sparse = false;
    CHECK(sparse[1] < sparse[0] && sparse[1] == dense[1]);
    for (int j = 0; j < sizes[1]; j++) CHECK(found[j] == expected[j]);
    free_all();
}

/* Its outputs fill a whole number of vectors, so the last quad reaches past the end of a row. */
static void test_embedding(int layers, int batch) {
    const Lookup lookups[] = {{true, 17, 17, 7, 5, 0, 1, 0, 0},
                              {true, 18, 22, 1, 5, 1, 1, 35, 16},
                              {false, 19, 27, 3, 5, 2, 1, 40, 20}};
    static const int columns[20] = {0, 1, 2};
    const Embedding own = {17, 2, 1, 3, columns, lookups, 1, 55, 58, 28};
    embedding = &own;
    test_training(layers, (int[]){32, 19, 3}, 1, false, batch);
    embedding = NULL;
}

static Operand operand(int rows, int columns, int spare) {
    const size_t stride = stride_for(columns);
    return (Operand){memory((rows * stride + spare) * sizeof(real)), rows, columns, stride};
}

/* With g = x xT, each column of g - (its rows' largest) in reverse order, summed over the rows. */
static void test_replay(int rows, int columns, int threads) {
    enum { STEPS = 2 };
    const Operand x = operand(rows, columns, 0), half = operand(rows, rows, LANES);
    const Operand gram = operand(rows, rows, 0), largest = operand(rows, 1, 0);
    const Operand reversed = operand(rows, rows, 0), sums = operand(1, rows, 0);
    static const Instruction subtract_code[] = {{subtract_operation, 2, {0, 1}}};
    const Formula subtract = {-1, 2, 0, 1, 1, 0, subtract_code, (int[]){2}, NULL};
    int *taken = memory(2 * rows * sizeof(int));
    for (int j = 0; j < rows; j++) taken[2 * j] = rows - 1 - j, taken[2 * j + 1] = 1;
    const RecordedCall calls[] = {
        {.kind = LOAD_ROWS, .outputs = &x},
        {MULTIPLY_HALF, true, (Operand[]){x, x}, &half, .transpose_b = true},
        {.kind = MIRROR, true, &half, &gram},
        {REDUCE, false, &gram, &largest, .axis = 1, .is_max = true},
        {MAP, false, (Operand[]){gram, largest}, &gram, .formula = &subtract, -1, true},
        {TAKE, false, &gram, &reversed, .columns = taken},
        {.kind = REDUCE, true, &reversed, &sums},
        {.kind = STORE_RESULT, .inputs = &sums}};
    Pace pace = {0};
    const Recording recording = {
        &KERNELS, calls, 8, threads, 100, memory(threads * RECORDING_BYTES), &pace, NULL, 0};
    const real *table = numbers(STEPS * rows * columns, 100);
    int64_t *order = memory(STEPS * rows * sizeof(int64_t));
    for (int i = 0; i < STEPS * rows; i++) order[i] = i;
    real *results = memory(STEPS * rows * sizeof(real));
    const Feed feed = {(const void *[]){table}, order, STEPS, 0, results, 0, results};
    CHECK(replay(&recording, &feed) == DONE);

    const real *last = table + (STEPS - 1) * rows * columns;
    real *expected = memory(rows * sizeof(real)), *row = memory(rows * sizeof(real));
    for (int i = 0; i < rows; i++) {
        real top = -INFINITY;
        for (int j = 0; j < rows; j++) {
            row[j] = 0;
            for (int p = 0; p < columns; p++) row[j] += last[i * columns + p] * last[j * columns + p];
            if (row[j] > top) top = row[j];
        }
        for (int j = 0; j < rows; j++) expected[rows - 1 - j] += row[j] - top;
    }
    for (int j = 0; j < rows; j++) CHECK(results[(STEPS - 1) * rows + j] == expected[j]);
    free_all();
}

int main(void) {
    const int sizes[] = {1, 2, 3, 7, 16, 17, 33, 65, 100, 257, 300};
    for (int trial = 0; trial < 250; trial++)
        test_product(sizes[rand() % 10], sizes[rand() % 11], sizes[rand() % 11], trial & 1,
                     trial & 2);
    test_function(call_exp, expl), test_function(call_expm1, expm1l),
        test_function(call_tanh, tanhl);
    test_function(call_erf, erfl);
    test_function(call_log, logl), test_function(call_log1p, log1pl);
    test_large_angles();

    const FloatMode before = float_mode();
    test_training(1, (int[]){5, 3}, 1, false, 1);
    test_training(2, (int[]){70, 257, 3}, 2, false, 1);
    test_training(3, (int[]){17, 257, 3, 2}, 3, false, 129);
    test_training(3, (int[]){130, 300, 210, 19}, 2, false, 20);
    test_training(1, (int[]){70, 3}, 2, true, 9);
    test_training(3, (int[]){301, 19, 40, 2}, 3, true, 33);
    test_training(3, (int[]){130, 300, 210, 19}, -3, false, 20);
    test_training(3, (int[]){2, 2, 2, 2}, -2, false, 37);
    test_training(1, (int[]){5, 3}, -5, false, 7);
    test_replay(3, 1, 1), test_replay(128, 17, 3), test_replay(131, 70, 2);
    share_output = true;
    test_training(2, (int[]){70, 257, 19}, 3, false, 50);
    test_training(1, (int[]){70, 3}, 2, true, 9);
    share_output = false;
    test_embedding(1, 1), test_embedding(2, 33);
    test_sparse_training(1, (int[]){65, 3}, 1, 1);
    test_sparse_training(3, (int[]){128, 257, 17, 2}, 3, 100);
    with_stages = true;
    test_embedding(2, 20);
    test_training(3, (int[]){130, 300, 210, 19}, 2, false, 20);
    test_training(3, (int[]){301, 19, 40, 2}, 3, true, 33);
    CHECK(((float_mode() ^ before) & FLUSH_BITS) == 0);
    puts("ok");
}
