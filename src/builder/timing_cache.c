/* Keeping the outcomes of trials, in memory and in a file that builds share. */
#include "builder/timing_cache.h"

#include <inttypes.h>
#include <string.h>

#include "base/os.h"
#include "onnx/wire.h"

#define MAGIC "\x89INGOTC\n"
enum { MAGIC_BYTES = 8, FORMAT_VERSION = 1 };

typedef struct header {
    char magic[MAGIC_BYTES];
    uint64_t version, size, checksum; /* the last two are of what follows */
} header;

enum { FILE_TRIAL = 1 };
enum { TRIAL_KEY = 1, TRIAL_LEVEL = 2, TRIAL_TACTIC = 3, TRIAL_THREADS = 4 };
enum { KEY_MACHINE = 1, KEY_THREADS = 2, KEY_LAYER = 3 };

typedef struct ig_cached_trial {
    ig_bytes encoded; /* written back as it is, with any fields of a later release */
    ig_verdict verdict;
} ig_cached_trial;

/* ---- In memory ---- */

ig_bytes ig_trial_key(ig_arena *arena, const char *machine, int threads, uint64_t layer) {
    ig_writer key = {.arena = arena};
    ig_write_text(&key, KEY_MACHINE, machine);
    ig_write_int(&key, KEY_THREADS, threads);
    ig_write_int(&key, KEY_LAYER, (int64_t)layer);
    return ig_written(&key);
}

const ig_verdict *ig_find_verdict(const ig_timing_cache *cache, ig_bytes key) {
    const ig_cached_trial *trial = ig_map_get(&cache->by_key, key.data, key.size);
    return trial ? &trial->verdict : NULL;
}

static int small_field(ig_bytes message, uint32_t number) {
    return (int)(ig_int_field(message, number) & INT32_MAX);
}

/* Borrows the bytes. False if the cache knew as much already. */
static bool add_trial(ig_timing_cache *cache, ig_bytes encoded) {
    ig_bytes key = ig_bytes_field(encoded, TRIAL_KEY);
    ig_verdict verdict = {.level = small_field(encoded, TRIAL_LEVEL),
                          .tactic = ig_text_field(cache->arena, encoded, TRIAL_TACTIC),
                          .threads = small_field(encoded, TRIAL_THREADS)};
    if (!key.size) return false;
    ig_cached_trial *trial = ig_map_get(&cache->by_key, key.data, key.size);
    if (trial && trial->verdict.level >= verdict.level) return false;
    if (!trial) {
        trial = IG_NEW(cache->arena, ig_cached_trial, 1);
        ig_map_put(cache->arena, &cache->by_key, key.data, key.size, trial);
        IG_PUSH(cache->arena, cache->trials, trial);
    }
    *trial = (ig_cached_trial){encoded, verdict};
    return true;
}

void ig_record_verdict(ig_timing_cache *cache, ig_bytes key, ig_verdict verdict) {
    ig_writer trial = {.arena = cache->arena};
    ig_write_bytes(&trial, TRIAL_KEY, key);
    ig_write_int(&trial, TRIAL_LEVEL, verdict.level);
    ig_write_text(&trial, TRIAL_TACTIC, verdict.tactic);
    ig_write_int(&trial, TRIAL_THREADS, verdict.threads);
    cache->has_news |= add_trial(cache, ig_written(&trial));
}

/* ---- The file ---- */

#define UNUSABLE(...) ig_fail(IG_IO_ERROR, __VA_ARGS__)

static ig_status find_contents(ig_bytes file, ig_bytes *contents) {
    header head;
    if (file.size < MAGIC_BYTES || memcmp(file.data, MAGIC, MAGIC_BYTES) != 0)
        return UNUSABLE(
            "the file is not a timing cache of ingot's (TensorRT's own cannot be used)");
    if (file.size < sizeof head)
        return UNUSABLE("the file is truncated: it has only %zu bytes", file.size);
    memcpy(&head, file.data, sizeof head);
    if (head.version != FORMAT_VERSION)
        return UNUSABLE("the file has format version %" PRIu64 ", but this ingot reads version %d",
                        head.version, FORMAT_VERSION);
    *contents = (ig_bytes){(const char *)file.data + sizeof head, file.size - sizeof head};
    if (head.size != contents->size)
        return UNUSABLE("the file is %s: it has %zu bytes after its header, expected %" PRIu64,
                        contents->size < head.size ? "truncated" : "damaged", contents->size,
                        head.size);
    if (head.checksum != ig_hash(contents->data, contents->size))
        return UNUSABLE("the file is damaged: it fails its checksum");
    return IG_OK;
}

ig_status ig_load_timing_cache(ig_timing_cache *cache, const char *path) {
    ig_bytes file = {0}, contents = {0};
    if (!ig_is_missing(path)) IG_TRY(ig_map_file(cache->arena, path, &file));
    if (!file.size) return IG_OK;
    IG_TRY(ig_where(find_contents(file, &contents), "%s", path));
    /* Another program may write over the file during a long build. */
    contents.data = ig_duplicate(cache->arena, contents.data, contents.size);
    for (ig_field trial = ig_fields(contents, FILE_TRIAL); ig_next_field(&trial);)
        add_trial(cache, trial.bytes);
    return IG_OK;
}

static ig_status write_cache(const ig_timing_cache *cache, const char *path) {
    ig_writer contents = {.arena = cache->arena};
    for (size_t i = 0; i < cache->trials.count; i++)
        ig_write_bytes(&contents, FILE_TRIAL, cache->trials.items[i]->encoded);
    header head = {.version = FORMAT_VERSION,
                   .size = contents.size,
                   .checksum = ig_hash(contents.data, contents.size)};
    memcpy(head.magic, MAGIC, MAGIC_BYTES);
    return ig_write_file(path, (ig_bytes[]){{&head, sizeof head}, ig_written(&contents)}, 2);
}

typedef struct merger {
    const ig_timing_cache *ours;
    const char *path;
    ig_arena arena; /* holds the lock */
} merger;

/* The file's verdicts come first, so that builds which have used them can be repeated. */
static ig_status merge_into_file(void *argument) {
    merger *m = argument;
    ig_timing_cache merged = {.arena = &m->arena};
    IG_TRY(ig_lock_file(&m->arena, m->path));
    IG_TRY(ig_load_timing_cache(&merged, m->path));
    for (size_t i = 0; i < m->ours->trials.count; i++)
        add_trial(&merged, m->ours->trials.items[i]->encoded);
    return write_cache(&merged, m->path);
}

ig_status ig_save_timing_cache(const ig_timing_cache *cache, const char *path) {
    merger m = {.ours = cache, .path = path};
    ig_status status = ig_protect(merge_into_file, &m);
    ig_arena_free(&m.arena);
    return status;
}
