$networks
{
    double baseline = $center;
    $trend
    output[$first] = $decode(output[$first] / $count, baseline);
}
