/* Reads handwritten digits with an engine built from digits/model.onnx.
 *
 *     classify digits.engine digits/samples.txt
 *
 * Each line of the samples holds a digit, then its 8x8 pixels in base 17. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <ingot/ingot.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10, SHOWN = 10 };

static void check(ig_status status) {
    if (!status) return;
    fprintf(stderr, "error: %s\n", ig_status_message(status));
    ig_status_free(status);
    exit(EXIT_FAILURE);
}

static bool read_sample(FILE *file, int *digit, float *pixels) {
    char label, text[PIXELS + 1] = "";
    if (fscanf(file, " %c %64s", &label, text) != 2) return false;
    *digit = label - '0';
    for (int i = 0; i < PIXELS; i++) pixels[i] = (float)strtol((char[]){text[i], 0}, NULL, 17);
    return true;
}

static double microseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    FILE *samples = argc == 3 ? fopen(argv[2], "r") : NULL;
    if (!samples) {
        fprintf(stderr, "usage: %s ENGINE SAMPLES\n", argv[0]);
        return EXIT_FAILURE;
    }
    ig_engine *engine;
    ig_context *context;
    check(ig_engine_load_file(argv[1], NULL, &engine));
    check(ig_context_create(engine, &context));

    /* Buffers are bound once; each run reads and writes them in place. */
    float pixels[PIXELS], probabilities[CLASSES];
    check(ig_context_set_input(context, 0, IG_FLOAT32, 4, (int64_t[]){1, 1, SIDE, SIDE}, pixels));
    check(ig_context_set_output(context, 0, probabilities, sizeof probabilities));

    int digit, count = 0, right = 0;
    double elapsed = 0;
    while (read_sample(samples, &digit, pixels)) {
        double start = microseconds();
        check(ig_context_run(context));
        elapsed += microseconds() - start;
        int answer = 0;
        for (int i = 1; i < CLASSES; i++)
            if (probabilities[i] > probabilities[answer]) answer = i;
        right += answer == digit;
        if (count++ < SHOWN)
            printf("a %d is read as %d (%.1f%%)\n", digit, answer, 100 * probabilities[answer]);
    }
    printf("%d of %d right, at %.1f microseconds a digit\n", right, count, elapsed / count);

    ig_context_free(context);
    ig_engine_free(engine);
    fclose(samples);
    return EXIT_SUCCESS;
}
