{
    double baseline = $center;
    $trend
    output[$first] = $decode(mean[$place], baseline);
}
