/* Parses a command line, given as one argument on each line. No command is carried out. */
#include "flags.h"
#include "support/fuzzer.h"

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    ig_text_list arguments = ig_split(arena, ig_text(arena, input.data, input.size), '\n');
    return ig_parse_arguments(arena, (int)arguments.count, (char **)arguments.items,
                              IG_NEW(arena, ig_settings, 1));
}
