// The textbook product of two square matrices, which walks down the columns of one: multiply SIZE.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    size_t size = argc > 1 ? atol(argv[1]) : 500;
    double *left = malloc(size * size * sizeof *left);
    double *right = malloc(size * size * sizeof *right);
    double *product = malloc(size * size * sizeof *product);
    for (size_t at = 0; at < size * size; at++) left[at] = at % 7, right[at] = at % 5;
    for (size_t row = 0; row < size; row++)
        for (size_t column = 0; column < size; column++) {
            double sum = 0;
            for (size_t step = 0; step < size; step++) sum += left[row * size + step] * right[step * size + column];
            product[row * size + column] = sum;
        }
    printf("%f\n", product[size]);
}
