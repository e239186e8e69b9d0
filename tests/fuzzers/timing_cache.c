/* Builds and runs a model with a timing cache whose checksum has been made to fit. */
#include <ingot/tuning.h>
#include <string.h>

#include "base/map.h"
#include "base/os.h"
#include "support/fuzzer.h"

/* The words of the header, as docs/tuning.md has them. */
enum { SIZE = 2, CHECKSUM, HEADER_WORDS };

static ig_bytes sealed(ig_arena *arena, ig_bytes file) {
    uint64_t *head = ig_duplicate(arena, file.data, file.size);
    if (file.size < HEADER_WORDS * sizeof *head) return file;
    head[SIZE] = file.size - HEADER_WORDS * sizeof *head;
    head[CHECKSUM] = ig_hash(head + HEADER_WORDS, head[SIZE]);
    return (ig_bytes){head, file.size};
}

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    ig_options *options = steady_options(arena);
    ig_engine **engine = engine_slot(arena);
    IG_TRY(ig_options_set_timing_cache(options, file_with(arena, sealed(arena, input))));
    IG_TRY(ig_engine_build_file(CACHED_MODEL, options, engine));
    return run_engine(arena, *engine, (ig_bytes){"", 0});
}
