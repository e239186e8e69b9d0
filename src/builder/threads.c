/* Finding the small layers that run faster on fewer threads. */
#include <math.h>

#include "builder/trial.h"

/* Starting and joining threads costs microseconds, which only layers this small can feel. */
#define SMALL_LAYER_SECONDS 40e-6
#define SMALL_LAYER_BYTES ((size_t)1 << 20)
/* A trial's data is already in the right core's cache, which flatters fewer threads. */
#define FEWER_THREADS_MARGIN 0.85
enum { ROUNDS = 12 };

/* False unless all are fixed, plain and not empty: a limit would hold back a larger dynamic size.
 */
static bool add_sizes(ig_value *const *values, int count, size_t *bytes) {
    for (int i = 0; i < count; i++) {
        ig_tensor shape;
        if (!values[i]) continue;
        if (!ig_type_is_static(&values[i]->fact.type, &shape) || shape.kind != IG_TENSOR ||
            shape.dtype == IG_STRING || !ig_count(&shape))
            return false;
        *bytes += ig_tensor_bytes(&shape);
    }
    return true;
}

bool ig_may_want_fewer_threads(const ig_build *build, const ig_node *node) {
    size_t bytes = 0;
    return build->backend->place == IG_HOST && build->threads > 1 &&
           add_sizes(node->in, node->in_count, &bytes) &&
           add_sizes(node->out, node->out_count, &bytes) && bytes <= SMALL_LAYER_BYTES;
}

static ig_status time_in_turns(const ig_trial *trial, ig_contender *more, ig_contender *fewer) {
    more->seconds = fewer->seconds = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        /* The first two rounds wake the pool and fill the caches. */
        if (round == 3 && more->seconds > SMALL_LAYER_SECONDS) break;
        IG_TRY(ig_time_contender(trial, more));
        IG_TRY(ig_time_contender(trial, fewer));
    }
    return IG_OK;
}

int ig_tune_threads(const ig_trial *trial, const ig_contender *winner) {
    ig_contender best = *winner;
    for (int threads = winner->launch.threads / 2; threads; threads /= 2) {
        ig_contender fewer = best;
        ig_limit_threads(trial, &fewer, threads);
        /* Made-up inputs may be ones that the operator refuses. */
        ig_status status = time_in_turns(trial, &best, &fewer);
        bool timed = !status && best.seconds <= SMALL_LAYER_SECONDS;
        ig_status_free(status);
        if (!timed) break;
        if (fewer.seconds < FEWER_THREADS_MARGIN * best.seconds) best = fewer;
    }
    if (best.launch.threads == winner->launch.threads) return 0;
    ig_log(&trial->build->log, IG_LOG_VERBOSE, "%s: %s took %.1f us on at most %d threads",
           trial->node->name, best.tactic->name, 1e6 * best.seconds, best.launch.threads);
    return best.launch.threads;
}
