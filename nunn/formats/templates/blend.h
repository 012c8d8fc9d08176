{
    double mean[$width] = {0};
    $networks
    $targets
}
