/* The process's GPU back ends: one for each card, and for each target that is only built for. */
#include "cuda/card.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cuda.h"

extern const ig_tactic *const ig_cuda_families[];

/* The multiprocessors are those of a common card of the kind, for the cost model. */
typedef struct architecture {
    int version, shared_kib, multiprocessors;
} architecture;

static const architecture architectures[] = {
    {50, 48, 5},     {52, 48, 16},   {53, 48, 1},     {60, 48, 56},   {61, 48, 20},
    {62, 48, 2},     {70, 96, 80},   {72, 96, 8},     {75, 64, 40},   {80, 163, 108},
    {86, 99, 82},    {87, 163, 16},  {88, 99, 12},    {89, 99, 128},  {90, 227, 132},
    {100, 227, 148}, {101, 227, 20}, {103, 227, 148}, {110, 227, 20}, {120, 99, 170},
    {121, 99, 48},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ig_card *cards;
static _Thread_local cu_result refusal;

static ig_device_info describe(const ig_backend *backend) {
    ig_device_info info = ig_card_of(backend)->info;
    const char *separate = getenv("INGOT_CUDA_SEPARATE");
    info.separate_tensors = separate && !strcmp(separate, "1");
    return info;
}

static const ig_device_calls calls = {
    .describe = describe,
    .expect_own_process = ig_cuda_expect_own_process,
    .allocate = ig_card_allocate,
    .release = ig_card_release,
    .open_stream = ig_card_open_stream,
    .open_copy_stream = ig_card_open_copy_stream,
    .close_stream = ig_card_close_stream,
    .copy = ig_card_copy,
    .synchronize = ig_card_synchronize,
    .create_event = ig_card_create_event,
    .create_blocking_event = ig_card_create_blocking_event,
    .destroy_event = ig_card_destroy_event,
    .record = ig_card_record,
    .wait = ig_card_wait,
    .elapsed = ig_card_elapsed,
    .compile = ig_card_compile,
    .load_module = ig_card_load_module,
    .find_code = ig_card_find_code,
    .begin_capture = ig_card_begin_capture,
    .end_capture = ig_card_end_capture,
    .replay = ig_card_replay,
    .destroy_graph = ig_card_destroy_graph,
};

/* The newest one that is no newer than `version`. */
static const architecture *nearest_architecture(int version) {
    size_t i = IG_COUNT_OF(architectures) - 1;
    while (i > 0 && architectures[i].version > version) i--;
    return &architectures[i];
}

static void set_architecture(ig_card *card, int version) {
    const architecture *nearest = nearest_architecture(version);
    snprintf(card->target, sizeof card->target, "sm_%d", version);
    card->backend = (ig_backend){.device = "cuda",
                                 .target = card->target,
                                 .place = IG_DEVICE,
                                 .families = ig_cuda_families,
                                 .calls = &calls,
                                 .version = version,
                                 .slow_types = version < 80 ? IG_ONLY(IG_BFLOAT16) : 0,
                                 .units = nearest->multiprocessors};
    card->shared_limit = (size_t)nearest->shared_kib << 10;
    card->info.name = card->info.present ? card->name : card->target;
}

static ig_status read_properties(ig_card *card, int device) {
    int major = 0, minor = 0, units = 0, integrated = 0, shared = 0;
    cu_result result = ig_cu.device_name(card->name, sizeof card->name, device);
    if (!result) result = ig_cu.device_memory(&card->info.memory_bytes, device);
    if (!result) result = ig_cu.device_attribute(&major, IG_CU_MAJOR, device);
    if (!result) result = ig_cu.device_attribute(&minor, IG_CU_MINOR, device);
    if (!result) result = ig_cu.device_attribute(&units, IG_CU_MULTIPROCESSORS, device);
    if (!result) result = ig_cu.device_attribute(&integrated, IG_CU_INTEGRATED, device);
    if (!result) result = ig_cu.device_attribute(&shared, IG_CU_SHARED_OPT_IN, device);
    IG_TRY(ig_cuda_check(result, "read the GPU's properties"));
    card->info.present = true;
    card->info.integrated = integrated;
    set_architecture(card, major * 10 + minor);
    card->backend.units = units;
    /* Cards that cannot opt into more than 48 KiB may report 0. */
    if (shared > 0 && (size_t)shared < card->shared_limit) card->shared_limit = (size_t)shared;
    return IG_OK;
}

static ig_status open_card(ig_card *card) {
    int device;
    IG_TRY(ig_cuda_load_driver(&card->driver_version));
    IG_TRY(ig_cuda_check(ig_cu.device(&device, card->ordinal), "open the GPU"));
    IG_TRY(read_properties(card, device));
    if (card->backend.version < architectures[0].version)
        return ig_fail(IG_UNSUPPORTED, "%s is %s: sm_50 (Maxwell) or later is needed", card->name,
                       card->target);
    return ig_cuda_check(ig_cu.retain_context(&card->context, device), "open the GPU");
}

static ig_status add_card(int ordinal, int version) {
    ig_card *card = calloc(1, sizeof *card);
    if (!card) return ig_no_memory();
    card->ordinal = ordinal;
    if (ordinal < 0) set_architecture(card, version);
    ig_status status = ordinal < 0 ? IG_OK : open_card(card);
    if (status) {
        free(card);
        return status;
    }
    card->next = cards;
    cards = card;
    return IG_OK;
}

/* A card that is here, by its ordinal, or else a target, by its version. */
static ig_status find_card(int ordinal, int version, const ig_backend **backend) {
    pthread_mutex_lock(&lock);
    const ig_card *card = cards;
    while (card && (card->ordinal != ordinal || (ordinal < 0 && card->backend.version != version)))
        card = card->next;
    ig_status status = card ? IG_OK : add_card(ordinal, version);
    if (!status) *backend = card ? &card->backend : &cards->backend;
    pthread_mutex_unlock(&lock);
    return status;
}

ig_status ig_cuda_device_count(int *count) {
    int version;
    *count = 0;
    IG_TRY(ig_cuda_load_driver(&version));
    return ig_cuda_check(ig_cu.device_count(count), "count the GPUs");
}

ig_status ig_cuda_backend(int device, const ig_backend **backend) {
    int count;
    IG_TRY(ig_cuda_device_count(&count));
    if (device < 0 || device >= count)
        return ig_fail(IG_UNSUPPORTED, "there is no GPU %d: the driver finds %d, numbered from 0",
                       device, count);
    return find_card(device, 0, backend);
}

ig_status ig_cuda_target(const char *target, const ig_backend **backend) {
    const char *number = strncmp(target, "sm_", 3) ? "" : target + 3;
    size_t digits = strspn(number, "0123456789");
    int version = digits <= 3 && !number[digits] ? (int)strtol(number, NULL, 10) : 0;
    int newest = architectures[IG_COUNT_OF(architectures) - 1].version;
    if (nearest_architecture(version)->version != version && version < newest)
        return ig_fail(IG_BAD_ARGUMENT,
                       "target '%s' is unknown, expected sm_50 or a later architecture, such as "
                       "sm_75, sm_87 or sm_90",
                       target);
    return find_card(-1, version, backend);
}

ig_status ig_card_compiler(const ig_card *card, const ig_nvrtc **compiler) {
    ig_nvrtc *found = (ig_nvrtc *)&card->compiler;
    pthread_mutex_lock(&lock);
    ig_status status = IG_OK;
    if (!found->major) status = ig_find_nvrtc(card->backend.version, card->driver_version, found);
    pthread_mutex_unlock(&lock);
    *compiler = found;
    return status;
}

ig_status ig_cuda_can_compile(const ig_backend *backend) {
    const ig_nvrtc *compiler;
    return ig_card_compiler(ig_card_of(backend), &compiler);
}

size_t ig_cuda_shared_limit(const ig_backend *backend) {
    return ig_card_of(backend)->shared_limit;
}

bool ig_card_enter(const ig_card *card) {
    refusal = ig_cu.push_context(card->context);
    return refusal == IG_CU_SUCCESS;
}

cu_result ig_card_refusal(void) {
    return refusal;
}

cu_result ig_card_leave(cu_result result) {
    cu_context left;
    cu_result popped = ig_cu.pop_context(&left);
    return result ? result : popped;
}
