static inline double $function($arguments) {
    double result;
    $statements
    return result;
}
