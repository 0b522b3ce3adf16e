/* Reads pairs of numbers, and describes them in the ways that its first argument asks for. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#define MOST 64
#define BINS 5

static double xs[MOST], ys[MOST];
static int count, skipped;

static void read_pairs(void) {
    double x, y;
    while (count < MOST && scanf("%lf %lf", &x, &y) == 2) {
        if (x < -900.0 || y < -900.0) {
            skipped++;
            continue;
        }
        xs[count] = x;
        ys[count] = y;
        count++;
    }
}

static double mean(const double *values) {
    double total = 0.0;
    for (int i = 0; i < count; i++)
        total += values[i];
    return total / count;
}

static double covariance(const double *a, const double *b) {
    double middle_a = mean(a);
    double middle_b = mean(b);
    double total = 0.0;
    for (int i = 0; i < count; i++)
        total += (a[i] - middle_a) * (b[i] - middle_b);
    return total / (count - 1);
}

static double median(const double *values) {
    double sorted[MOST];
    for (int i = 0; i < count; i++) {
        int place = i;
        while (place > 0 && sorted[place - 1] > values[i]) {
            sorted[place] = sorted[place - 1];
            place--;
        }
        sorted[place] = values[i];
    }
    if (count % 2 == 1)
        return sorted[count / 2];
    double low = sorted[count / 2 - 1];
    return (low + sorted[count / 2]) * 0.5;
}

static void print_fit(void) {
    double spread = covariance(xs, xs);
    if (spread < 0.001) {
        puts("no line fits");
        return;
    }
    double slope = covariance(xs, ys) / spread;
    double offset = mean(ys) - slope * mean(xs);
    double worst = 0.0;
    int misses = 0;
    for (int i = 0; i < count; i++) {
        double error = fabs(ys[i] - slope * xs[i] - offset);
        if (error > worst)
            worst = error;
        if (error > 2.0 && ys[i] != 0.0)
            misses++;
    }
    printf("y = %.2f x + %.2f, worst %.2f, %d misses\n", slope, offset, worst, misses);
}

static void print_histogram(void) {
    int bins[BINS] = {0};
    for (int i = 0; i < count; i++) {
        int bin = (int)(ys[i] / 4.0);
        if (bin < 0)
            bin = 0;
        if (bin >= BINS)
            bin = BINS - 1;
        bins[bin]++;
    }
    for (int bin = 0; bin < BINS; bin++)
        printf("%d ", bins[bin]);
    puts("");
}

static void print_trend(void) {
    int run = 0, longest = 0, turns = 0;
    double smooth = ys[0];
    double area = 0.0;
    for (int i = 1; i < count; i++) {
        if (ys[i] > ys[i - 1]) {
            run++;
        } else {
            if (run > 0)
                turns++;
            run = 0;
        }
        if (run > longest)
            longest = run;
        smooth += (ys[i] - smooth) * 0.25;
        double width = fabs(xs[i] - xs[i - 1]);
        area += width * (ys[i] + ys[i - 1]) / 2.0;
    }
    printf("rise %d, turns %d, smooth %.2f, area %.2f\n", longest, turns, smooth, area);
}

int main(int argc, char **argv) {
    read_pairs();
    printf("%d pairs, %d skipped\n", count, skipped);
    if (argc < 2 || count < 2)
        return 0;
    if (strchr(argv[1], 'm'))
        printf("mean %.2f, deviation %.2f\n", mean(ys), sqrt(covariance(ys, ys)));
    if (strchr(argv[1], 'd'))
        printf("median %.2f\n", median(ys));
    if (strchr(argv[1], 'f'))
        print_fit();
    if (strchr(argv[1], 'h'))
        print_histogram();
    if (strchr(argv[1], 't'))
        print_trend();
    return 0;
}
