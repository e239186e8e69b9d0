/* Writes, reads and verifies engine files. */
#include "runtime/engine_file.h"

#include "base/os.h"
#include "base/threads.h"
#include "onnx/schema.h"

#include <ingot/ingot.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MAGIC_BYTES = 8, PIECE_BYTES = 1 << 20 };

#define BAD_ENGINE(...) ig_fail(IG_BAD_ENGINE, __VA_ARGS__)

typedef struct header {
    char magic[MAGIC_BYTES];
    uint64_t version;
    uint64_t file_size;
    uint64_t table_size; /* the table follows the header */
    uint64_t table_checksum;
    uint64_t checksum; /* of the fields above */
} header;

/* The table is a Protocol Buffers message with these fields. */
enum { TABLE_BLOCK = 1, TABLE_OPTIONS = 2, TABLE_SOURCE = 3, TABLE_PLAN = 4 };
enum { BLOCK_SIZE = 1, BLOCK_CHECKSUMS = 2 };
enum {
    PART_SKELETON = 1,
    PART_BLOB = 2,
    PART_TARGET = 3,
    PART_RELEASE = 4,
    PART_GENERAL = 5,
    PART_MEASURED = 6
};

/* A skeleton or blob as the file stores it. */
typedef struct block {
    ig_bytes bytes;
    const uint64_t *checksums; /* one for each piece */
    size_t index;
} block;

/* The blocks of a file, in its order. */
struct ig_checksums {
    IG_LIST(block) blocks;
};

static size_t aligned(size_t size) {
    return (size + IG_ALIGNMENT - 1) / IG_ALIGNMENT * IG_ALIGNMENT;
}

static size_t piece_count(size_t size) {
    return (size + PIECE_BYTES - 1) / PIECE_BYTES;
}

static uint64_t header_checksum(const header *head) {
    return ig_hash(head, offsetof(header, checksum));
}

bool ig_is_engine(const void *data, size_t size) {
    return size >= MAGIC_BYTES && !memcmp(data, IG_ENGINE_MAGIC, MAGIC_BYTES);
}

/* ---- Checksums ---- */

typedef struct piece {
    ig_bytes bytes;
    uint64_t *checksum;
} piece;

typedef IG_LIST(piece) piece_list;

/* Returns where hash_pieces will put the checksums of `bytes`. */
static const uint64_t *add_pieces(ig_arena *arena, piece_list *pieces, ig_bytes bytes) {
    uint64_t *checksums = IG_NEW(arena, uint64_t, piece_count(bytes.size));
    for (size_t at = 0; at < bytes.size; at += PIECE_BYTES) {
        size_t size = (size_t)ig_min(PIECE_BYTES, (int64_t)(bytes.size - at));
        piece next = {{(const char *)bytes.data + at, size}, &checksums[at / PIECE_BYTES]};
        IG_PUSH(arena, *pieces, next);
    }
    return checksums;
}

static void hash_piece(void *pieces, int64_t index, int worker) {
    (void)worker;
    const piece *p = (const piece *)pieces + index;
    *p->checksum = ig_hash(p->bytes.data, p->bytes.size);
}

static void hash_pieces(const piece_list *pieces, int threads) {
    ig_parallel(threads, (int64_t)pieces->count, hash_piece, pieces->items);
}

/* ---- Verifying ---- */

typedef struct verification {
    ig_arena arena;
    const struct ig_checksums *stored;
    ig_bytes skeleton;
    const ig_blobs *blobs;
    int threads;
} verification;

static int compare_with_block(const void *bytes, const void *item) {
    const ig_bytes *a = bytes, *b = &((const block *)item)->bytes;
    if (a->data != b->data) return (uintptr_t)a->data < (uintptr_t)b->data ? -1 : 1;
    /* An empty block has the address of the one after it. */
    return (a->size > b->size) - (a->size < b->size);
}

static ig_status verify_blocks(void *argument) {
    verification *v = argument;
    const block *blocks = v->stored->blocks.items;
    size_t count = v->stored->blocks.count;
    const uint64_t **found = IG_NEW(&v->arena, const uint64_t *, count);
    piece_list pieces = {0};
    for (size_t i = 0; i <= v->blobs->count; i++) {
        ig_bytes bytes = i ? v->blobs->items[i - 1] : v->skeleton;
        const block *b = bsearch(&bytes, blocks, count, sizeof *blocks, compare_with_block);
        if (b && !found[b->index]) found[b->index] = add_pieces(&v->arena, &pieces, b->bytes);
    }
    hash_pieces(&pieces, v->threads);
    for (size_t i = 0; i < count; i++) {
        size_t size = piece_count(blocks[i].bytes.size) * sizeof(uint64_t);
        if (found[i] && memcmp(found[i], blocks[i].checksums, size) != 0)
            return BAD_ENGINE("the engine is damaged: block %zu fails its checksum", i);
    }
    return IG_OK;
}

static ig_status verify(const ig_engine_image *image, ig_bytes skeleton, const ig_blobs *blobs,
                        int threads) {
    if (!image->checksums) return IG_OK;
    verification v = {
        .stored = image->checksums, .skeleton = skeleton, .blobs = blobs, .threads = threads};
    ig_status status = ig_protect(verify_blocks, &v);
    ig_arena_free(&v.arena);
    return status;
}

ig_status ig_verify_plan(const ig_engine_image *image, const ig_plan_image *plan, int threads) {
    return verify(image, plan->skeleton, &plan->blobs, threads);
}

ig_status ig_verify_source(const ig_engine_image *image, int threads) {
    return verify(image, image->source, &image->source_blobs, threads);
}

ig_status ig_verify_image(const ig_engine_image *image, int threads) {
    for (size_t i = 0; i < image->plan_count; i++)
        for (const ig_plan_image *plan = &image->plans[i]; plan; plan = plan->general)
            IG_TRY(ig_verify_plan(image, plan, threads));
    return ig_verify_source(image, threads);
}

/* ---- Writing ---- */

typedef struct saver {
    ig_arena arena;
    const ig_engine_image *image;
    const char *path; /* NULL to write into memory */
    void *(*room)(void *user, size_t size);
    void *user;
    int threads;
    ig_map by_address;   /* an ig_bytes of the image -> its block */
    ig_map by_checksums; /* -> the first stored block that has them */
    piece_list pieces;
    IG_LIST(block *) stored;
    ig_writer table;
} saver;

static void add_block(saver *s, const ig_bytes *bytes) {
    if (ig_map_get(&s->by_address, bytes, sizeof *bytes)) return;
    block *b = IG_NEW(&s->arena, block, 1);
    *b = (block){.bytes = *bytes, .checksums = add_pieces(&s->arena, &s->pieces, *bytes)};
    ig_map_put(&s->arena, &s->by_address, &b->bytes, sizeof b->bytes, b);
}

static void add_blocks(saver *s, const ig_plan_image *part) {
    add_block(s, &part->skeleton);
    for (size_t i = 0; i < part->blobs.count; i++) add_block(s, &part->blobs.items[i]);
    if (part->general) add_blocks(s, part->general);
}

static bool same_bytes(ig_bytes a, ig_bytes b) {
    return a.size == b.size && (a.data == b.data || !a.size || !memcmp(a.data, b.data, a.size));
}

/* The index of the stored block that has these bytes, which is a new one if none has. */
static int64_t store_block(saver *s, const ig_bytes *bytes) {
    block *b = ig_map_get(&s->by_address, bytes, sizeof *bytes);
    size_t key_size = piece_count(bytes->size) * sizeof(uint64_t);
    const block *twin = ig_map_get(&s->by_checksums, b->checksums, key_size);
    if (twin && same_bytes(twin->bytes, *bytes)) return (int64_t)twin->index;
    b->index = s->stored.count;
    IG_PUSH(&s->arena, s->stored, b);
    ig_map_put(&s->arena, &s->by_checksums, b->checksums, key_size, b);
    return (int64_t)b->index;
}

static void write_part(saver *s, uint32_t field, const ig_plan_image *part) {
    size_t begun = ig_begin_message(&s->table, field);
    ig_write_int(&s->table, PART_SKELETON, store_block(s, &part->skeleton));
    for (size_t i = 0; i < part->blobs.count; i++)
        ig_write_int(&s->table, PART_BLOB, store_block(s, &part->blobs.items[i]));
    ig_write_text(&s->table, PART_TARGET, part->target);
    ig_write_text(&s->table, PART_RELEASE, part->release);
    if (part->is_measured) ig_write_int(&s->table, PART_MEASURED, 1);
    if (part->general) write_part(s, PART_GENERAL, part->general);
    ig_end_message(&s->table, begun);
}

/* Plans come first, so that what a load reads lies together at the start of the file. */
static void write_table(saver *s) {
    const ig_engine_image *image = s->image;
    ig_plan_image source = {.skeleton = image->source, .blobs = image->source_blobs};
    for (size_t i = 0; i < image->plan_count; i++) add_blocks(s, &image->plans[i]);
    add_blocks(s, &source);
    hash_pieces(&s->pieces, s->threads);

    ig_write_bytes(&s->table, TABLE_OPTIONS, image->options);
    for (size_t i = 0; i < image->plan_count; i++) write_part(s, TABLE_PLAN, &image->plans[i]);
    write_part(s, TABLE_SOURCE, &source);
    for (size_t i = 0; i < s->stored.count; i++) {
        const block *b = s->stored.items[i];
        size_t begun = ig_begin_message(&s->table, TABLE_BLOCK);
        ig_write_int(&s->table, BLOCK_SIZE, (int64_t)b->bytes.size);
        ig_write_bytes(&s->table, BLOCK_CHECKSUMS,
                       (ig_bytes){b->checksums, piece_count(b->bytes.size) * sizeof(uint64_t)});
        ig_end_message(&s->table, begun);
    }
}

static ig_status join_parts(const saver *s, const ig_bytes *parts, size_t count, size_t size) {
    char *next = s->room(s->user, size);
    if (!next) return ig_no_memory();
    for (size_t i = 0; i < count; next += parts[i++].size)
        if (parts[i].size) memcpy(next, parts[i].data, parts[i].size);
    return IG_OK;
}

static ig_status save(void *argument) {
    static const char padding[IG_ALIGNMENT];
    saver *s = argument;
    write_table(s);
    header head = {.version = FORMAT_VERSION,
                   .file_size = sizeof head + s->table.size,
                   .table_size = s->table.size,
                   .table_checksum = ig_hash(s->table.data, s->table.size)};
    memcpy(head.magic, IG_ENGINE_MAGIC, sizeof head.magic);

    ig_bytes *parts = IG_NEW(&s->arena, ig_bytes, 2 + 2 * s->stored.count);
    size_t count = 0;
    parts[count++] = (ig_bytes){&head, sizeof head};
    parts[count++] = ig_written(&s->table);
    for (size_t i = 0; i < s->stored.count; i++) {
        size_t offset = aligned(head.file_size);
        parts[count++] = (ig_bytes){padding, offset - head.file_size};
        parts[count++] = s->stored.items[i]->bytes;
        head.file_size = offset + s->stored.items[i]->bytes.size;
    }
    head.checksum = header_checksum(&head);
    if (!s->path) return join_parts(s, parts, count, head.file_size);
    return ig_write_file(s->path, parts, count);
}

static ig_status verify_and_save(saver s) {
    s.threads = ig_usable_cpus();
    s.table.arena = &s.arena;
    IG_TRY(ig_verify_image(s.image, s.threads));
    ig_status status = ig_protect(save, &s);
    ig_arena_free(&s.arena);
    return status;
}

ig_status ig_write_engine_file(const ig_engine_image *image, const char *path) {
    return verify_and_save((saver){.image = image, .path = path});
}

ig_status ig_write_engine_memory(const ig_engine_image *image, void *(*room)(void *, size_t),
                                 void *user) {
    return verify_and_save((saver){.image = image, .room = room, .user = user});
}

/* ---- Reading ---- */

static ig_status refuse_other_file(ig_bytes file) {
    if (!file.size) return BAD_ENGINE("not an ingot engine: the file is empty");
    if (file.size < MAGIC_BYTES && !memcmp(file.data, IG_ENGINE_MAGIC, file.size))
        return BAD_ENGINE("the engine is truncated: it has only %zu bytes", file.size);
    const char *what = ig_identify_file(file);
    return BAD_ENGINE("not an ingot engine: the file is %s", what ? what : "in an unknown format");
}

static ig_status read_header(ig_bytes file, header *head) {
    if (!ig_is_engine(file.data, file.size)) return refuse_other_file(file);
    if (file.size < sizeof *head)
        return BAD_ENGINE("the engine is truncated: it has only %zu bytes", file.size);
    memcpy(head, file.data, sizeof *head);
    if (head->checksum != header_checksum(head))
        return BAD_ENGINE("the engine is damaged: its header fails its checksum");
    if (head->version != FORMAT_VERSION)
        return BAD_ENGINE("the engine has format version %" PRIu64 ", but this ingot reads version "
                          "%d; use a newer ingot, or build the engine again",
                          head->version, FORMAT_VERSION);
    if (head->file_size != file.size)
        return BAD_ENGINE("the engine is %s: it has %zu bytes, expected %" PRIu64,
                          file.size < head->file_size ? "truncated" : "damaged", file.size,
                          head->file_size);
    if (head->table_size > file.size - sizeof *head ||
        head->table_checksum != ig_hash((const char *)file.data + sizeof *head, head->table_size))
        return BAD_ENGINE("the engine is damaged: its table fails its checksum");
    return IG_OK;
}

/* Each block starts at the first aligned offset after the one before. */
static bool read_blocks(ig_arena *arena, ig_bytes file, ig_bytes table,
                        struct ig_checksums *stored) {
    size_t end = sizeof(header) + table.size;
    for (ig_field field = ig_fields(table, TABLE_BLOCK); ig_next_field(&field);) {
        size_t offset = aligned(end), size = (size_t)ig_int_field(field.bytes, BLOCK_SIZE);
        ig_bytes checksums = ig_bytes_field(field.bytes, BLOCK_CHECKSUMS);
        if (offset > file.size || size > file.size - offset ||
            checksums.size != piece_count(size) * sizeof(uint64_t))
            return false;
        block b = {.bytes = {(const char *)file.data + offset, size},
                   .checksums = ig_duplicate(arena, checksums.data, checksums.size),
                   .index = stored->blocks.count};
        IG_PUSH(arena, stored->blocks, b);
        end = offset + size;
    }
    return end == file.size;
}

static bool read_part(ig_arena *arena, ig_bytes proto, const struct ig_checksums *stored,
                      ig_plan_image *part) {
    uint64_t skeleton = (uint64_t)ig_int_field(proto, PART_SKELETON);
    if (skeleton >= stored->blocks.count) return false;
    part->skeleton = stored->blocks.items[skeleton].bytes;
    part->target = ig_text_field(arena, proto, PART_TARGET);
    part->release = ig_text_field(arena, proto, PART_RELEASE);
    part->is_measured = ig_int_field(proto, PART_MEASURED) != 0;
    for (ig_field blob = ig_fields(proto, PART_BLOB); ig_next_field(&blob);) {
        if (blob.value >= stored->blocks.count) return false;
        IG_PUSH(arena, part->blobs, stored->blocks.items[blob.value].bytes);
    }
    return true;
}

static bool read_plan(ig_arena *arena, ig_bytes proto, const struct ig_checksums *stored,
                      ig_plan_image *plan) {
    if (!read_part(arena, proto, stored, plan)) return false;
    if (!ig_count_fields(proto, PART_GENERAL)) return true;
    ig_plan_image *general = IG_NEW(arena, ig_plan_image, 1);
    plan->general = general;
    return read_part(arena, ig_bytes_field(proto, PART_GENERAL), stored, general);
}

static bool read_table(ig_arena *arena, ig_bytes file, ig_bytes table, ig_engine_image *image) {
    struct ig_checksums *stored = IG_NEW(arena, struct ig_checksums, 1);
    ig_plan_image source = {0};
    if (!read_blocks(arena, file, table, stored) ||
        !read_part(arena, ig_bytes_field(table, TABLE_SOURCE), stored, &source))
        return false;
    *image =
        (ig_engine_image){.source = source.skeleton,
                          .source_blobs = source.blobs,
                          .options = ig_bytes_field(table, TABLE_OPTIONS),
                          .plans = IG_NEW(arena, ig_plan_image, ig_count_fields(table, TABLE_PLAN)),
                          .checksums = stored};
    for (ig_field plan = ig_fields(table, TABLE_PLAN); ig_next_field(&plan);)
        if (!read_plan(arena, plan.bytes, stored, &image->plans[image->plan_count++])) return false;
    return true;
}

ig_status ig_read_engine_file(ig_arena *arena, ig_bytes file, ig_engine_image *image) {
    header head = {0};
    IG_TRY(read_header(file, &head));
    ig_bytes table = {(const char *)file.data + sizeof head, head.table_size};
    if (read_table(arena, file, table, image)) return IG_OK;
    return BAD_ENGINE("the engine is damaged: its table does not describe the file");
}
