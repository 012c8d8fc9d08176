/* What Python sees. cffi reads this file as it stands, so it has no preprocessor lines.
 *
 * The C code allocates nothing. Python owns all memory and aligns it to 64 bytes, except for the
 * user's examples. A `void *` points to floats or doubles, as the kernels were chosen.
 */

enum { MAX_ARRAYS = 16, MAX_SCALARS = 96, MAX_REGISTERS = 32, MAX_THREADS = 64 };
enum { LOGITS, SOFTMAX, LOG_SOFTMAX }; /* what the loss reads */
enum { DONE, NOT_FINITE, NO_SUCH_ROW };

/* Operands and results number the inputs, the outputs, the scalars and then the registers. */
typedef struct {
    int operation, result, operands[4];
} Instruction;

typedef struct {
    int builtin; /* the compiled formula of the same structure, or -1 to interpret `code` */
    int inputs, scalars, instructions, outputs, registers;
    const Instruction *code;
    const int *results;
    const void *values; /* the scalars */
} Formula;

/* How fast a kind of job has lately run alone and with a team. It starts as zeros. */
typedef struct {
    double alone, together; /* seconds for a unit of work */
    double until_trial;     /* seconds of work before the slower way is tried again */
} Pace;

/* A formula of a value and of its column's centre and scale. With no formula, nothing is scaled. */
typedef struct {
    const Formula *formula;
    void *center, *scale;
} Scaling;

/* A unit whose draw is below `threshold` is dropped. With a gain of 0, the layer has no dropout. */
typedef struct {
    uint32_t key, threshold;
    double gain;
} Dropout;

/* Python's `Lookup`, with the place of its table, which has count + 1 rows of whole quads. */
enum { QUAD = 4 };
typedef struct {
    int is_rank, input, output, count, size, gate;
    double gain;
    size_t offset, table_at;
} Lookup;

/* The inputs are the plain ones, then the ranks, and then the numbers of categories' levels. */
typedef struct {
    int plain, ranks, categories, gates;
    const int *columns;    /* each input's gate */
    const Lookup *lookups; /* [ranks + categories] */
    double gate_gain;
    size_t gates_at, parameters, quads;
} Embedding;

/* Python's `BagLookup`. */
typedef struct {
    int first_slot, slots, output, count, size;
    double gain;
    size_t offset;
} BagLookup;

/* Python's `EmbeddingBag`. Its values are the first plain inputs of the embedding. */
typedef struct {
    int count, slots, values; /* of all the bags together */
    const BagLookup *lookups;
    size_t parameters;
    int has_average; /* whether the state's last slot is a moving average */
} Bags;

typedef struct Kernels Kernels;

typedef struct {
    const Kernels *kernels;
    int inputs, layers;
    const int *sizes; /* [layers + 1], from the first layer's inputs on */
    const Formula *activations, *hidden, *loss, *update;
    const Formula *clipping;    /* or NULL */
    const Dropout *dropouts;    /* [hidden layers], or NULL */
    const Embedding *embedding; /* or NULL. With one, there is one part and no input scaling. */
    const Bags *bags;           /* or NULL. They need an embedding. */
    Scaling input_scaling;      /* its vectors are padded to nunn_stride */
    Scaling targets, outputs;   /* each of their numbers fills a whole vector */
    int softmax, loss_input;
    int parts;        /* slices of each hidden layer; they fix the order of sums */
    int slice_inputs; /* whether the inputs are sliced too, for a narrow first layer */
    int share_output; /* whether each part computes only some rows of the output layer's delta */
    int row_parts;    /* slices of a batch. With several: one part, dense examples, no clipping. */
    int turns;        /* row parts for each thread */
    size_t slot_size; /* of `state`, from nunn_slot_size */
    void *state;      /* [parameters, then each moment][slot_size], laid out for training */
    void *plain;      /* each layer's [inputs + 1][stride], with the bias last, for prediction */
    void *tables;     /* the embedding's, of nunn_tables_bytes */
    Pace *training, *inference;
} Network;

/* With `starts` they are sparse: `x` holds only the entries of Python's `SparseMatrix`, which must
 * be finite and scaled already, and the network has no embedding and no `slice_inputs`. */
typedef struct {
    int64_t rows;
    const void *x, *y, *weights; /* [rows][inputs], [rows][outputs], and [rows] or NULL */
    const int64_t *starts;
    const int32_t *columns;
} Examples;

/* Python's `HashLookup`. */
typedef struct {
    int count, size;
    const uint32_t *multipliers, *hashes;
    const int *starts; /* [count + 1] */
    const float *rows;
} HashTables;

/* With a formula, Python's `Terms`; with tables, its `Lookups`; or else its `Ranks`, whose knots
 * are the settings. */
typedef struct {
    const Formula *formula;
    const HashTables *tables;
    int terms, source_count;
    const int *sources, *places;
    const double *settings;
    const int *first_knots; /* [terms + 1] */
} RoutineStep;

typedef struct {
    const Kernels *kernels; /* for doubles */
    int inputs, width;
    int arguments; /* the most that a step's formula has */
    const RoutineStep *before, *after;
    int before_count, after_count;
    Network *const *networks;
    const int *features_at; /* of each network */
    int network_count, is_double, results_at, widest_input, widest_output;
    const int *outputs;
    int output_count;
} Routine;

/* A recording's variable. Its rows are padded to nunn_stride, and the padding holds anything. */
typedef struct {
    void *data;
    int rows, columns;
    size_t stride;
} Operand;

enum {
    LOAD_ROWS,
    LOAD_SCALARS,
    DRAW_MASK,
    MULTIPLY,
    MULTIPLY_HALF, /* of a symmetric product */
    MIRROR,        /* fills in the other half */
    MAP,
    REDUCE,
    TAKE,
    GATHER_SUM,
    SCATTER_ADD,
    EMBED,
    EMBED_GRADIENT,
    STORE_RESULT
};

enum { SYMMETRIC_BLOCK = 32 };

/* One call of a recording. Each thread computes a slice of the rows of its outputs. */
typedef struct {
    int kind;
    int waits; /* whether the threads meet before it */
    const Operand *inputs, *outputs;
    int turn;                     /* chooses the one thread that computes an output of one row */
    int table;                    /* LOAD_ROWS */
    Dropout dropout;              /* DRAW_MASK */
    int transpose_a, transpose_b; /* MULTIPLY, which with `has_bias` has three inputs */
    int has_bias;
    const Formula *formula; /* MAP */
    int scalars_at;         /* among the step's, or -1 for the formula's own */
    int repeats;            /* whether an input is one row or column of the outputs' shape */
    int axis, is_max;       /* REDUCE */
    const int *columns;     /* TAKE: for each, its source and how many follow that in order */
    size_t columns_stride;
    const Embedding *embedding; /* EMBED and EMBED_GRADIENT, which need a team of one */
    void *tables, *sums;        /* each of nunn_tables_bytes */
} RecordedCall;

/* A part of the program's state, which is not padded, and the copy that the calls work on. */
typedef struct {
    const Operand *copy;
    void *state;
} Change;

typedef struct {
    const Kernels *kernels;
    const RecordedCall *calls;
    int call_count;
    int threads, steps_of_a_job;
    void *scratch; /* RECORDING_BYTES for each thread */
    Pace *pace;
    const Change *changes; /* copied back here, so that Ctrl-C cannot leave half of them */
    int change_count;
} Recording;

typedef struct {
    const void *const *tables; /* not padded */
    const int64_t *rows;       /* [steps][rows of a batch], all within the tables */
    int64_t steps;
    uint32_t first_step;
    const void *scalars; /* [steps][scalar_count] */
    int scalar_count;
    void *results; /* [steps][rows][columns] of the result, not padded */
} Feed;

/* NULL if the build or the processor lacks the instruction set. */
const Kernels *nunn_kernels(const char *instruction_set, int is_double);
int nunn_lanes(const Kernels *kernels);
size_t nunn_stride(const Kernels *kernels, int columns);

size_t nunn_slot_size(const Network *net);
void nunn_exchange(const Network *net, void *slot, void *plain, int to_plain);
size_t nunn_embedding_at(const Network *net); /* in a slot */
size_t nunn_bags_at(const Network *net);
size_t nunn_tables_bytes(const Network *net);
void nunn_fill_tables(const Network *net); /* for prediction, whenever the state has changed */
int nunn_state_is_finite(const Network *net);

/* Both return DONE, or what is wrong with the examples. With `gradient`, a slot, nothing is
 * updated, dropped or clipped. With `y`, `out` gets one double: the summed loss. */
size_t nunn_train_bytes(const Network *net, int batch, int is_sparse);
int nunn_train(const Network *net, const Examples *examples, const int64_t *order, int64_t rows,
               int batch, uint32_t first_step, const void *scalars, double *losses, void *gradient,
               void *scratch);
/* Program.try_step for one row. `backup` has room for the state. */
double nunn_try_row(const Network *net, const void *x, const void *y, uint32_t step,
                    const void *scalars, void *backup, size_t state_bytes, void *scratch);
size_t nunn_infer_bytes(const Network *net, int64_t rows, int is_sparse, int threads);
int nunn_infer(const Network *net, const Examples *examples, void *out, int threads, void *scratch);
int nunn_infer_row(const Network *net, const void *x, void *out, void *scratch);
/* With `by_column`, x is [inputs][rows]. This scratch memory need not be aligned. */
size_t nunn_routine_bytes(const Routine *routine, int64_t rows, int threads);
int nunn_run_routine(const Routine *routine, const double *x, int64_t rows, int by_column,
                     double *out, int threads, void *scratch);

enum { RECORDING_BYTES = 69632 };
int nunn_replay(const Recording *recording, const Feed *feed); /* DONE or NOT_FINITE */

/* The array methods, on matrices whose rows are padded to nunn_stride. */
enum { PACK_BYTES = 65536 };
void nunn_multiply(const Kernels *kernels, int rows, int depth, int columns, const void *a,
                   int transpose_a, const void *b, int transpose_b, void *c, void *pack);
void nunn_map(const Kernels *kernels, const Formula *formula, size_t count, void **inputs,
              void **outputs);
