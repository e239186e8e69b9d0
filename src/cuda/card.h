/* What the files of this back end share: a card, its streams, and the device calls. */
#ifndef IG_CUDA_CARD_H
#define IG_CUDA_CARD_H

#include "cuda/driver.h"
#include "cuda/kernel.h"
#include "cuda/nvrtc.h"

/* A GPU that is here, or a kind of GPU that is only built for. */
typedef struct ig_card {
    ig_backend backend;
    ig_device_info info;
    char name[128], target[16];
    int ordinal;        /* -1 if it is not here */
    int driver_version; /* 0 likewise */
    cu_context context;
    size_t shared_limit;
    ig_nvrtc compiler; /* read it through ig_card_compiler */
    struct ig_card *next;
} ig_card;

typedef struct ig_card_stream {
    const ig_card *card;
    cu_stream handle;
    bool is_borrowed;
    ig_fault_record *fault; /* NULL if it launches no kernels */
} ig_card_stream;

static inline const ig_card *ig_card_of(const ig_backend *backend) {
    return (const ig_card *)backend;
}

/* Finds the NVRTC that suits the card, once. */
ig_status ig_card_compiler(const ig_card *card, const ig_nvrtc **compiler);

/* The result of one driver call, made with the card's context current. The thread's own context,
 * which may be another library's, is put back. */
#define IG_ON_CARD(card, call) (ig_card_enter(card) ? ig_card_leave(call) : ig_card_refusal())
bool ig_card_enter(const ig_card *card);
/* Why this thread could not enter: it may be the fault of an earlier kernel. */
cu_result ig_card_refusal(void);
cu_result ig_card_leave(cu_result result);

/* The members of ig_device_calls. */
ig_status ig_card_allocate(const ig_backend *backend, ig_memory_kind kind, size_t size,
                           void **memory);
void ig_card_release(const ig_backend *backend, ig_memory_kind kind, void *memory);
ig_status ig_card_copy(void *stream, ig_direction direction, void *to, const void *from,
                       size_t size);

ig_status ig_card_open_stream(const ig_backend *backend, void **stream);
ig_status ig_card_open_copy_stream(const ig_backend *backend, void *borrowed, void **stream);
void ig_card_close_stream(void *stream);
ig_status ig_card_synchronize(void *stream, const ig_node **culprit);
ig_status ig_card_create_event(const ig_backend *backend, void **event);
ig_status ig_card_create_blocking_event(const ig_backend *backend, void **event);
void ig_card_destroy_event(const ig_backend *backend, void *event);
ig_status ig_card_record(void *stream, void *event);
ig_status ig_card_wait(void *stream, void *event);
ig_status ig_card_elapsed(const ig_backend *backend, void *start, void *end, double *seconds);
ig_status ig_card_begin_capture(void *stream);
ig_status ig_card_end_capture(void *stream, void **graph);
ig_status ig_card_replay(void *stream, void *graph);
void ig_card_destroy_graph(const ig_backend *backend, void *graph);

ig_status ig_card_compile(const ig_backend *backend, const char *const *sources, size_t count,
                          int threads, ig_arena *arena, ig_compiled *compiled);
ig_status ig_card_load_module(const ig_backend *backend, ig_arena *arena, ig_bytes bytes,
                              void **module);
ig_status ig_card_find_code(const ig_backend *backend, ig_arena *arena, void *module, int entry,
                            const void **code);

#endif
