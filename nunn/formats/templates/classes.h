for (int j = 0; j < $width; j++) output[$first + j] = fmax(mean[j], $least);
${name}_normalize(output + $first, $width);
