// The table of live handles.
#include "driver/driver.h"

typedef struct {
    const sim_class *class; // NULL once destroyed.
    void *object;
} entry;

// Clear of null and of the handles that CUDA reserves for default streams.
enum { FIRST_HANDLE = 0x1000, HANDLE_STEP = 16 };

static entry *entries;
static size_t entry_count;

void *sim_handle_create(const sim_class *class, void *object) {
    uintptr_t handle = FIRST_HANDLE + HANDLE_STEP * entry_count;
    *SIM_APPEND(entries, entry_count) = (entry){class, object};
    return (void *)handle;
}

static entry *find(const sim_class *class, const void *handle) {
    uintptr_t offset = (uintptr_t)handle - FIRST_HANDLE, index = offset / HANDLE_STEP;
    if (offset % HANDLE_STEP == 0 && index < entry_count && entries[index].class == class)
        return &entries[index];
    sim_report(0, "%p is not a live %s", handle, class->name);
    return NULL;
}

void *sim_handle_find(const sim_class *class, const void *handle) {
    entry *found = find(class, handle);
    return found ? found->object : NULL;
}

static void destroy(entry *live) {
    entry old = *live;
    *live = (entry){0};
    old.class->destroy(old.object);
}

CUresult sim_handle_destroy(const sim_class *class, const void *handle) {
    entry *found = find(class, handle);
    if (!found) return CUDA_ERROR_INVALID_HANDLE;
    destroy(found);
    return CUDA_SUCCESS;
}

void sim_handles_clear(void) {
    for (size_t i = 0; i < entry_count; i++)
        if (entries[i].class) destroy(&entries[i]);
}
