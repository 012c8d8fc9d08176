static inline const char *$function(int number) {
    static const char *const texts[] = {$texts};
    return texts[number];
}
