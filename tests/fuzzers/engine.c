/* Loads and inspects an engine whose checksums have been made to fit. It is not run: a plan is a
 * program, which only its checksums vouch for. */
#include <ingot/refit.h>
#include <string.h>

#include "base/map.h"
#include "base/version.h"
#include "runtime/engine_file.h"
#include "support/fuzzer.h"
#include "support/tree.h"
#include "tools/inspect.h"

/* The words of the header, as docs/engine-file.md has them. */
enum { FILE_SIZE = 2, TABLE_SIZE, TABLE_CHECKSUM, CHECKSUM, HEADER_WORDS };

static ig_status unpack(ig_arena *arena, ig_bytes file, ig_engine_image *image) {
    uint64_t *head = memcpy(ig_alloc_data(arena, file.size), file.data, file.size);
    if (file.size >= HEADER_WORDS * sizeof *head) {
        head[FILE_SIZE] = file.size;
        if (head[TABLE_SIZE] <= file.size - HEADER_WORDS * sizeof *head)
            head[TABLE_CHECKSUM] = ig_hash(head + HEADER_WORDS, head[TABLE_SIZE]);
        head[CHECKSUM] = ig_hash(head, CHECKSUM * sizeof *head);
    }
    IG_TRY(ig_read_engine_file(arena, (ig_bytes){head, file.size}, image));
    image->checksums = NULL;
    return IG_OK;
}

typedef struct packer {
    ig_arena *arena;
    ig_bytes *file;
} packer;

static void *make_room(void *user, size_t size) {
    packer *p = user;
    void *room = ig_alloc_data(p->arena, size);
    *p->file = (ig_bytes){room, size};
    return room;
}

static ig_status pack(ig_arena *arena, const ig_engine_image *image, ig_bytes *file) {
    return ig_write_engine_memory(image, make_room, &(packer){arena, file});
}

static void open_for_refit(const char *path) {
    ig_refitter *refitter = NULL;
    ig_status_free(ig_refitter_open(path, &refitter));
    ig_refitter_free(refitter);
}

ig_status fuzz(ig_arena *arena, ig_bytes input) {
    ig_engine_image image;
    ig_bytes file;
    IG_TRY(unpack(arena, input, &image));
    /* So that a corpus outlives a change to the sources. */
    for (size_t i = 0; i < image.plan_count; i++) image.plans[i].release = ig_build_id();
    IG_TRY(pack(arena, &image, &file));
    const char *path = file_with(arena, file);
    ig_status_free(ig_inspect_file(arena, path, &(ig_contents){0}));
    open_for_refit(path);
    ig_engine **engine = engine_slot(arena);
    IG_TRY(ig_engine_load_memory(file.data, file.size, steady_options(arena), engine));
    touch_engine(*engine);
    return IG_OK;
}

static void change_part(mutation *m, ig_engine_image *image) {
    ig_arena *arena = &m->arena;
    unsigned part = m->seed % 16, seed = m->seed / 16;
    ig_plan_image *plan = image->plan_count ? &image->plans[seed % image->plan_count] : NULL;
    ig_blobs *blobs = plan && seed % 2 ? &plan->blobs : &image->source_blobs;
    if (part < 3)
        image->options = mutate_bytes(arena, image->options);
    else if (part == 3 && blobs->count)
        blobs->items[seed % blobs->count].size /= 2;
    else if (part == 4 && plan)
        plan->target = "cpu-other";
    else if (part == 5 || !plan)
        image->source = mutate_model(arena, image->source, m->donor, seed);
    else
        plan->skeleton = mutate_model(arena, plan->skeleton, m->donor, seed);
}

static ig_status change(void *argument) {
    mutation *m = argument;
    ig_engine_image image;
    ig_status status = unpack(&m->arena, m->input, &image);
    ig_status_free(status);
    if (status || m->seed % 13 == 0) {
        m->result = mutate_bytes(&m->arena, m->input);
        return IG_OK;
    }
    change_part(m, &image);
    return pack(&m->arena, &image, &m->result);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return apply_mutation(change, (mutation){.input = {data, size}, .seed = seed}, data, capacity);
}
