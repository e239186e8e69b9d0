/* The outcomes of trials, and their file. docs/tuning.md has the format. */
#ifndef IG_BUILDER_TIMING_CACHE_H
#define IG_BUILDER_TIMING_CACHE_H

#include "base/map.h"

typedef struct ig_verdict {
    int level;          /* of the build that held the trial */
    const char *tactic; /* "" if none was accurate enough */
    int threads;        /* the most that the layer gains from; 0 is no limit */
} ig_verdict;

/* Starts with only its arena set. */
typedef struct ig_timing_cache {
    ig_arena *arena;
    ig_map by_key;
    IG_LIST(struct ig_cached_trial *) trials;
    bool has_news; /* that its file lacks */
} ig_timing_cache;

/* `layer` is a digest of all else that the outcome of a trial depends on. */
ig_bytes ig_trial_key(ig_arena *arena, const char *machine, int threads, uint64_t layer);
/* NULL if there is none. */
const ig_verdict *ig_find_verdict(const ig_timing_cache *cache, ig_bytes key);
/* An earlier verdict stands, unless it is from a lower level. */
void ig_record_verdict(ig_timing_cache *cache, ig_bytes key, ig_verdict verdict);

/* A file that is missing or empty holds no verdicts. */
ig_status ig_load_timing_cache(ig_timing_cache *cache, const char *path);
/* Adds any news to what the file holds by now. */
ig_status ig_save_timing_cache(const ig_timing_cache *cache, const char *path);

#endif
