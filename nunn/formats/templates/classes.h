$networks
for (int j = $first; j < $first + $width; j++) output[j] = fmax(output[j] / $count, $least);
${name}_normalize(output + $first, $width);
