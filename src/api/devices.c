/* Choosing an engine's device, and the plan of a file that suits it. */
#include "api/devices.h"

#include <stdatomic.h>
#include <string.h>

#include "base/version.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

int ig_gpu_count(void) {
    int count = 0;
    ig_status_free(ig_cuda_device_count(&count));
    return count;
}

static ig_status use_gpu(ig_engine *engine, int gpu, bool must_compile) {
    const ig_backend *backend;
    IG_TRY(ig_cuda_backend(gpu, &backend));
    if (must_compile) IG_TRY(ig_cuda_can_compile(backend));
    engine->backend = backend;
    engine->gpu = gpu;
    return IG_OK;
}

/* If none will do, it fails with what is wrong with the first. */
static ig_status use_first_gpu(ig_engine *engine, bool must_compile) {
    ig_status first = use_gpu(engine, 0, must_compile);
    for (int gpu = 1, count = first ? ig_gpu_count() : 0; first && gpu < count; gpu++) {
        ig_status status = use_gpu(engine, gpu, must_compile);
        ig_status_free(status ? status : first);
        if (!status) first = IG_OK;
    }
    return first;
}

/* Consumes `why`. Having no GPU is usual, while one that cannot be used deserves a warning. */
static void say_once_that_cpu_runs(const ig_engine *engine, ig_status why) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (engine->log.write && !atomic_flag_test_and_set(&said))
        ig_log(&engine->log,
               ig_gpu_count() || ig_cuda_is_inherited() ? IG_LOG_WARNING : IG_LOG_INFO,
               "Running on the CPU: %s", ig_status_message(why));
    ig_status_free(why);
}

ig_status ig_choose_device(ig_engine *engine, int wanted) {
    engine->backend = ig_cpu_backend(0);
    if (wanted == IG_CPU_DEVICE || engine->settings.reference) return IG_OK;
    if (wanted >= 0) return use_gpu(engine, wanted, true);
    ig_status status = use_first_gpu(engine, true);
    if (status) say_once_that_cpu_runs(engine, status);
    return IG_OK;
}

/* ---- Plans ---- */

static bool is_tegra(int version) {
    static const int tegras[] = {53, 62, 72, 87, 101, 110};
    for (size_t i = 0; i < IG_COUNT_OF(tegras); i++)
        if (version == tegras[i]) return true;
    return false;
}

/* Machine code runs on later minor versions, but NVIDIA promises that neither to nor from Tegra. */
static bool inherits_code(int card, int maker) {
    return maker / 10 == card / 10 && maker < card && !is_tegra(card) && !is_tegra(maker);
}

/* NULL unless the plan's code runs on the back end. */
static const ig_backend *maker_of(const ig_plan_image *plan, const ig_backend *backend) {
    if (strcmp(plan->release, ig_build_id()) != 0) return NULL;
    if (!strcmp(plan->target, backend->target)) return backend;
    const ig_backend *maker = NULL;
    if (backend->place == IG_DEVICE) ig_status_free(ig_cuda_target(plan->target, &maker));
    return maker && inherits_code(backend->version, maker->version) ? maker : NULL;
}

static ig_choice best_plan(const ig_engine *engine, const ig_backend *backend) {
    ig_choice best = {0};
    for (size_t i = 0; i < engine->image.plan_count; i++) {
        const ig_backend *maker = maker_of(&engine->image.plans[i], backend);
        if (maker && (!best.plan || maker->version > best.built_for->version))
            best = (ig_choice){&engine->image.plans[i], maker};
    }
    return best;
}

ig_status ig_choose_plan(ig_engine *engine, int wanted, bool strict, ig_choice *choice) {
    engine->backend = ig_cpu_backend(0);
    ig_choice for_cpu = *choice = best_plan(engine, engine->backend);
    if (wanted == IG_CPU_DEVICE || engine->settings.reference) return IG_OK;
    bool built_for_cpu = engine->settings.device == IG_CPU_DEVICE && wanted == IG_ANY_DEVICE;
    /* An engine that is meant for the CPU alone does not even start the driver. */
    if (built_for_cpu && !engine->settings.targets.count) return IG_OK;
    ig_status status = wanted >= 0 ? use_gpu(engine, wanted, false) : use_first_gpu(engine, false);
    if (!status) *choice = best_plan(engine, engine->backend);
    if (wanted >= 0 || (!status && choice->plan)) return status;
    /* There is no plan for a GPU here. One is built, unless the CPU has more of a claim. */
    bool cpu_preferred = built_for_cpu || (strict && for_cpu.plan);
    if (!status && !cpu_preferred && !strict) status = ig_cuda_can_compile(engine->backend);
    if (!status && !cpu_preferred) return IG_OK;
    engine->backend = ig_cpu_backend(0);
    *choice = for_cpu;
    if (status) say_once_that_cpu_runs(engine, status);
    return IG_OK;
}
