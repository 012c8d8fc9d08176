/* The one table of tile and block sizes. */
#pragma once

/* A dense tile is up to TILE_VECTORS wide and holds up to TILE_SUMS vectors in registers.
 * A sparse tile is one or two rows, and a block of its B is SPARSE_BLOCK_VECTORS wide. */
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
enum { TILE_VECTORS = 4, TILE_SUMS = 24, SPARSE_BLOCK_VECTORS = 8 };
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
enum { TILE_VECTORS = 2, TILE_SUMS = 12, SPARSE_BLOCK_VECTORS = 8 };
#elif defined(NUNN_NEON)
#define VECTOR_BYTES 16
enum { TILE_VECTORS = 4, TILE_SUMS = 20, SPARSE_BLOCK_VECTORS = 8 };
#else
#define VECTOR_BYTES 16
enum { TILE_VECTORS = 2, TILE_SUMS = 10, SPARSE_BLOCK_VECTORS = 8 };
#endif

enum {
    L1_BYTES = 32 * 1024,
    GAP_BYTES = 4096, /* between what different cores write */

    TILE_ROWS = 8,             /* at most: each row takes an address register */
    ROW_BLOCK = 264,           /* rows of the part of A that stays in the L2 cache */
    DEPTH_BLOCK = 256,         /* and its depth */
    STREAM_ROWS = 24,          /* with so few rows, B streams through the cache once, */
    STREAM_DEPTH = 32,         /* this many of its rows at a time */
    PACK_ROWS = 96,            /* from here a strided panel of B is worth copying, */
    PACKED_BYTES = 160 * 1024, /* if all of B is larger than this */
    DOT_LIMIT = 3,             /* up to this many rows or columns, dot products beat transposing */
    STRIP_ROWS = 96,           /* of a gradient, for a large batch */

    SPARSE_INPUT_PERCENT = 40,  /* zeros are skipped below this share of non-zeros */
    SPARSE_HIDDEN_PERCENT = 55, /* likewise, in a product at least */
    SPARSE_MIN_VECTORS = 6,     /* this wide */
    SPARSE_MIN_ROWS = 16,       /* and this tall */
    SPARSE_MIN_COLUMNS = 32,    /* of the matrix with the zeros */
    SPARSE_VECTORS = 12,        /* the widest sparse tile */
    SPARSE_ROW_BYTES = 768,     /* a longer row of B is cut into blocks */
    PREFETCH_LINES = 3,         /* of the next batch, for each row of a sparse tile */

    ROUTINE_BYTES = 384 * 1024, /* for the numbers of a block of rows, */
    ROUTINE_ROWS = 48,          /* which has a multiple of these */
    ROUTINE_CHUNK = 512,        /* terms times rows, for one call of a formula */

    DEFERRED_REGISTERS = TILE_SUMS, /* hold the state through deferred updates */
    STEPS_BETWEEN_LOOKS = 16,       /* at whether that state has come to rest */
    NARROW_UNITS = 8,               /* in each layer at most, */
    NARROW_LAYERS = 8,              /* for a step to have rows in the lanes */
    SQUARED_ROWS = 64,              /* of a gradient, summed before the sum moves to a double */
    UPDATE_VECTORS = 64,            /* for one call of an interpreted optimizer */
    INFER_ROWS = 192,               /* go through all the layers together */
    INTERPRETER_VECTORS = 32        /* for each instruction */
};
