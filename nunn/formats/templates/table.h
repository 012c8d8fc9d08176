/* Each column's texts as training saw them, and the input for each. */
static const int ${name}_first_levels[] = {$first_levels};
static const char *const ${name}_levels[] = {$levels};
static const double ${name}_places[] = {$places};

/* The input for a category's text: NAN for a gap (NULL or ""), and -1 if it is unknown. */
static inline double ${name}_level(int column, const char *text) {
    if (!text || !*text) return (double)NAN;
    for (int k = ${name}_first_levels[column]; k < ${name}_first_levels[column + 1]; k++)
        if (strcmp(text, ${name}_levels[k]) == 0) return ${name}_places[k];
    return -1;
}

static inline void ${name}_predict(const double input[$inputs], double output[$outputs]) {
    double scaled[$inputs], x[$features] = {0};
    for (int k = 0; k < $inputs; k++) scaled[k] = $scale;
    (void)scaled;
    $encode
    $blends
}
