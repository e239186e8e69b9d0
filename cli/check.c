/* `ingot check` and `ingot simplify`. */
#include "command.h"
#include "console.h"
#include "json.h"

#include "tools/check.h"
#include "tools/simplify/simplify.h"

static json_t *remark_json(const void *remarks, size_t index) {
    const ig_remark *r = (const ig_remark *)remarks + index;
    return json_pack("{ss so so so}", "kind", ig_remark_kind_name(r->kind), "subject",
                     ig_json_text(r->subject), "text", ig_json_text(r->text), "remedy",
                     ig_json_text(r->remedy));
}

/* Remarks that differ only in their subject make one line. A problem's text names its node. */
static void print_remarks(ig_arena *arena, const ig_remarks *remarks) {
    ig_map counts = {0};
    for (int pass = 0; pass < 2; pass++) {
        for (const ig_remark *r = remarks->items; r < remarks->items + remarks->count; r++) {
            const char *line = ig_format(arena, "%s; %s", r->text, r->remedy);
            size_t *count = ig_map_find(&counts, line);
            if (!count) ig_map_set(arena, &counts, line, count = IG_NEW(arena, size_t, 1));
            if (pass == 0) ++*count;
            if (pass == 0 || !*count) continue;
            const char *others = *count > 1 ? ig_format(arena, " and %zu more", *count - 1) : "";
            if (r->kind == IG_PROBLEM)
                ig_warn("Problem: %s. Remedy: %s", r->text, r->remedy);
            else if (r->kind == IG_DORMANT)
                ig_warn("[dormant] %s", line);
            else
                (r->kind == IG_REMAINS ? ig_warn : ig_info)(
                    "[%s] '%s'%s: %s", ig_remark_kind_name(r->kind), r->subject, others, line);
            *count = 0;
        }
    }
}

static ig_status simplify(ig_arena *arena, const ig_settings *s, ig_simplification *job) {
    *job = (ig_simplification){.path = s->paths.items[0], .runtime = s->runtime};
    for (const ig_named *given = s->shapes.items; given < s->shapes.items + s->shapes.count;
         given++)
        IG_PUSH(arena, job->shapes, ((ig_fixed_shape){given->name, given->shape}));
    return ig_simplify(arena, job);
}

ig_status ig_check(ig_arena *arena, const ig_settings *settings) {
    if (settings->paths.count != 1)
        return ig_fail(IG_BAD_ARGUMENT, "'ingot check' takes one model");
    ig_options *options;
    ig_remarks remarks = {0};
    ig_simplification job = {0};
    IG_TRY(ig_make_options(arena, settings, &options));
    IG_TRY(ig_options_set_optimization_level(options, 0));
    IG_TRY(ig_set_profiles(arena, settings, options));
    IG_TRY(ig_check_model(arena, settings->paths.items[0], options, &remarks));
    size_t problems = ig_count_remarks(&remarks, IG_PROBLEM);
    if (!problems && settings->runtime) IG_TRY(simplify(arena, settings, &job));
    for (size_t i = 0; i < job.remarks.count; i++) IG_PUSH(arena, remarks, job.remarks.items[i]);
    if (settings->json)
        IG_TRY(ig_print_json(json_pack("{sb so}", "runs", !problems, "remarks",
                                       ig_json_array(remarks.items, remarks.count, remark_json))));
    else
        print_remarks(arena, &remarks);
    if (problems)
        return ig_fail(IG_BAD_MODEL, "The model has %zu problem%s", problems,
                       problems > 1 ? "s" : "");
    if (ig_count_remarks(&remarks, IG_DORMANT))
        ig_info("ingot can run the model, unless an input leads to a dormant fault");
    else
        ig_info("The model is fine: ingot can run it");
    size_t rewritten = ig_count_remarks(&remarks, IG_REWRITTEN);
    if (settings->runtime)
        ig_info("For %s, 'ingot simplify' would rewrite %zu trait%s and leave %zu",
                settings->runtime, rewritten, rewritten == 1 ? "" : "s",
                ig_count_remarks(&remarks, IG_REMAINS));
    return IG_OK;
}

ig_status ig_simplify_model(ig_arena *arena, const ig_settings *settings) {
    if (settings->paths.count != 2)
        return ig_fail(IG_BAD_ARGUMENT, "'ingot simplify' takes a model, and a file to write");
    const char *output = settings->paths.items[1], *excuse;
    ig_simplification job;
    IG_TRY(simplify(arena, settings, &job));
    IG_TRY(ig_verify_simplified(arena, &job, &excuse));
    IG_TRY(ig_save_simplified(arena, &job, output));
    if (excuse)
        ig_warn("The result is not verified, since %s", excuse);
    else
        ig_info("It gives the original's outputs on made-up inputs");
    ig_info("Wrote %s: %zu nodes, from %zu", output, job.nodes_after, job.nodes_before);
    if (settings->json)
        return ig_print_json(
            json_pack("{sb sI sI so}", "verified", !excuse, "nodes_before",
                      (json_int_t)job.nodes_before, "nodes_after", (json_int_t)job.nodes_after,
                      "remarks", ig_json_array(job.remarks.items, job.remarks.count, remark_json)));
    print_remarks(arena, &job.remarks);
    return IG_OK;
}
