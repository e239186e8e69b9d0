/* Puts a comparison into words. */
#include "tools/comparison.h"

#include <string.h>

static const char *difference_text(ig_arena *arena, const ig_difference *d) {
    return ig_format(arena, "error %.3g, largest difference %.3g%s%s", d->error, d->largest,
                     *d->remarks ? "; " : "", d->remarks);
}

static const char *tensor_text(ig_arena *arena, const ig_finding *f) {
    const char *place = "";
    if (*f->layer && strcmp(f->layer, f->node) != 0)
        place = ig_format(arena, " in layer '%s'", f->layer);
    if (*f->layer) place = ig_format(arena, "%s, %s", place, ig_dtype_name(f->precision));
    return ig_format(arena, "node '%s' (%s)%s, tensor '%s': %s", f->node, f->node_type, place,
                     f->tensor, difference_text(arena, &f->difference));
}

static void describe_divergence(ig_arena *arena, const ig_comparison *c, ig_lines *lines) {
    const ig_finding *first = c->first_divergent, *broken = c->first_broken;
    if (!first) {
        IG_PUSH(arena, *lines,
                ig_format(arena, "No layer diverges from the model as written, in %zu tensors",
                          c->tensors.count));
        if (!c->passed && c->against_saved)
            IG_PUSH(arena, *lines,
                    "So the saved outputs are of other inputs, or the export differs");
        return;
    }
    IG_PUSH(arena, *lines,
            ig_format(arena, "First layer to diverge%s: %s",
                      c->passed ? ", with no harm to these outputs" : "",
                      tensor_text(arena, first)));
    if (broken && broken != first)
        IG_PUSH(arena, *lines,
                ig_format(arena, "First overflow or NaN: %s", tensor_text(arena, broken)));
}

ig_lines ig_describe_comparison(ig_arena *arena, const ig_comparison *c, bool every_tensor) {
    ig_lines lines = {0};
    for (size_t i = 0; every_tensor && i < c->tensors.count; i++)
        IG_PUSH(arena, lines, tensor_text(arena, &c->tensors.items[i]));
    IG_PUSH(arena, lines,
            ig_format(arena, "Against %s, with a tolerance of %g:",
                      c->against_saved ? "the saved outputs" : "the model as written",
                      c->tolerance));
    for (size_t i = 0; i < c->outputs.count; i++) {
        const ig_finding *f = &c->outputs.items[i];
        IG_PUSH(arena, lines,
                ig_format(arena, "%s output '%s': %s", f->difference.diverges ? "FAIL" : "PASS",
                          f->tensor, difference_text(arena, &f->difference)));
    }
    describe_divergence(arena, c, &lines);
    if (c->engine_ms > 0)
        IG_PUSH(arena, lines,
                ig_format(arena, "A run takes %.4g ms as written and %.4g ms optimised (%.3gx)",
                          c->model_ms, c->engine_ms, c->model_ms / c->engine_ms));
    return lines;
}
