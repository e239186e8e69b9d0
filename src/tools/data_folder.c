/* Feeding a build from a folder of samples. */
#include "tools/data_folder.h"

#include "tools/test_case.h"
#include "tools/values.h"

#include <string.h>
#include <strings.h>

typedef struct reader {
    ig_paths samples;
    bool has_sets; /* each sample is a folder */
    size_t next;
    ig_arena sample_arena;
    ig_feed *feed;
} reader;

/* One image is often saved without the batch's axis. */
static bool lacks_batch(const ig_port *port, const ig_tensor *t) {
    if (t->rank < 1 || ig_port_rank(port) != t->rank + 1 || ig_port_dim(port, 0) > 1) return false;
    for (int axis = 0; axis < t->rank; axis++)
        if (ig_port_dim(port, axis + 1) >= 0 && ig_port_dim(port, axis + 1) != t->dim[axis])
            return false;
    return true;
}

static ig_status feed_tensor(ig_feed *feed, size_t index, const ig_tensor *t) {
    if (t->kind == IG_NONE) return IG_OK;
    if (t->kind != IG_TENSOR) return ig_feed_error("it is a sequence, expected a tensor");
    int64_t dims[IG_MAX_RANK] = {1};
    int added = lacks_batch(ig_feed_input(feed, index), t);
    memcpy(dims + added, t->dim, (size_t)t->rank * sizeof *dims);
    return ig_feed_set_input(feed, index, t->dtype, t->rank + added, dims, t->data);
}

/* A .pb file belongs to the input that it names, or else to the one at its position. */
static ig_status read_input(reader *r, const char *path, size_t index) {
    const ig_port *port = ig_feed_input(r->feed, index);
    const ig_tensor *value;
    const char *name = "";
    bool is_raw;
    IG_TRY(ig_has_extension(path, "pb")
               ? ig_read_pb_file(&r->sample_arena, path, port, &name, &value)
               : ig_read_value_file(&r->sample_arena, path, port, &value, &is_raw));
    for (size_t i = 0; *name && i < ig_feed_input_count(r->feed); i++)
        if (!strcmp(ig_port_name(ig_feed_input(r->feed, i)), name)) index = i;
    return ig_where(feed_tensor(r->feed, index, value), "%s", path);
}

/* NULL if there is none. */
static const char *input_file(reader *r, const char *set, size_t index) {
    const char *pb = ig_format(&r->sample_arena, "%s/input_%zu.pb", set, index);
    const char *npy = ig_format(&r->sample_arena, "%s/input_%zu.npy", set, index);
    return !ig_is_missing(pb) ? pb : !ig_is_missing(npy) ? npy : NULL;
}

static ig_status read_set(reader *r, const char *set) {
    size_t count = ig_feed_input_count(r->feed);
    const char *extra = input_file(r, set, count);
    if (extra)
        return ig_fail(IG_BAD_ARGUMENT, "%s: there are more files than the model's %zu inputs",
                       extra, count);
    for (size_t i = 0; i < count; i++) {
        const char *path = input_file(r, set, i);
        if (path) IG_TRY(read_input(r, path, i));
    }
    return IG_OK;
}

static ig_status read_sample(void *argument) {
    reader *r = argument;
    const char *path = r->samples.items[r->next++];
    IG_TRY(ig_feed_set_name(r->feed, path));
    if (r->has_sets) return read_set(r, path);
    if (ig_feed_input_count(r->feed) == 1) return read_input(r, path, 0);
    return ig_fail(IG_BAD_ARGUMENT,
                   "%s: it holds one input, and the model has %zu: put each sample in a folder "
                   "test_data_set_N, as input_0.npy, input_1.npy and so on",
                   path, ig_feed_input_count(r->feed));
}

static ig_status supply(void *user, ig_feed *feed) {
    reader *r = user;
    if (r->next == r->samples.count) {
        r->next = 0;
        return IG_OK;
    }
    r->feed = feed;
    ig_status status = ig_protect(read_sample, r);
    ig_arena_free(&r->sample_arena);
    if (status) r->next = 0; /* for the next build */
    return status;
}

ig_status ig_use_data_folder(ig_arena *arena, ig_options *options, const char *folder) {
    ig_paths entries = {0}, sets = {0}, files = {0};
    IG_TRY(ig_list_folder(arena, folder, "", &entries));
    for (size_t i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        if (!strncasecmp(ig_name_of(path), "test_data_set", strlen("test_data_set")))
            IG_PUSH(arena, sets, path);
        else if (ig_has_extension(path, "npy"))
            IG_PUSH(arena, files, path);
    }
    if (!sets.count && !files.count)
        return ig_fail(IG_BAD_ARGUMENT, "%s holds no .npy files and no test_data_set_N folders",
                       folder);
    if (sets.count && files.count)
        return ig_fail(IG_BAD_ARGUMENT, "both %s and %s could be samples: keep to one kind",
                       files.items[0], sets.items[0]);
    reader *r = IG_NEW(arena, reader, 1);
    *r = (reader){.samples = sets.count ? sets : files, .has_sets = sets.count > 0};
    ig_options_set_calibration_data(options, supply, r);
    return IG_OK;
}
