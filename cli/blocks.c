/* The blocks of `Key: value` lines that begin trtexec's log. */
#include "command.h"
#include "console.h"

#include <stdlib.h>

static const char *or_else(const char *text, const char *fallback) {
    return text ? text : fallback;
}

static const char *state(bool on) {
    return on ? "Enabled" : "Disabled";
}

static void print_build_options(ig_arena *arena, const ig_settings *s) {
    ig_info("=== Build Options ===");
    ig_info("Save engine: %s", or_else(s->save_engine, ""));
    ig_print_precision(s);
    for (size_t i = 0; i < s->targets.count; i++) ig_info("Target: %s", s->targets.items[i]);
    ig_info("Strip weights: %s", state(s->strip_weights));
    ig_info("BuilderOptimizationLevel: %d", s->optimization_level);
    ig_info("timingCacheFile: %s", or_else(s->timing_cache, ""));
    ig_print_build_shapes(arena, s);
}

static void print_inference_options(ig_arena *arena, const ig_settings *s) {
    ig_info("=== Inference Options ===");
    for (const ig_named *item = s->shapes.items; item < s->shapes.items + s->shapes.count; item++)
        ig_info("Input inference shape: %s=%s", item->name,
                ig_join_dims(arena, item->shape.rank, item->shape.dim, 'x'));
    ig_info("Iterations: %d", s->iterations);
    ig_info("Duration: %gs (+ %gms warm up)", s->duration_s, s->warm_up_ms);
    ig_info("Sleep time: %gms", s->sleep_ms);
    ig_info("Idle time: %gms", s->idle_ms);
    ig_info("Inference Streams: %d", s->streams);
    ig_info("ExposeDMA: %s", state(s->expose_dma));
    ig_info("Data transfers: %s", state(!s->no_transfers));
    ig_info("Spin-wait: %s", state(!s->no_spin_wait));
    ig_info("Multithreading: %s", state(s->thread_per_stream));
    ig_info("CUDA Graph: %s", state(!s->no_graphs));
    ig_info("Skip inference: %s", state(s->skip_inference));
    ig_info("Optimization Profile Index: %d", s->used_profile);
}

void ig_print_options(ig_arena *arena, const ig_settings *s) {
    ig_info("=== Model Options ===");
    ig_info("Format: %s", s->load_engine ? "Engine" : "ONNX");
    ig_info("Model: %s", or_else(s->load_engine, s->onnx));
    print_build_options(arena, s);
    ig_info("=== System Options ===");
    ig_info("Device: %s", or_else(s->device, "default"));
    print_inference_options(arena, s);
    ig_info("=== Reporting Options ===");
    ig_info("Verbose: %s", state(s->verbose));
    ig_info("Export output to JSON file: %s", or_else(s->export_output, ""));
    ig_info("Export timing to JSON file: %s", or_else(s->export_times, ""));
    ig_info("Export profile to JSON file: %s", or_else(s->export_profile, ""));
    ig_info("%s", "");
}

static void print_gpu(const ig_engine *engine) {
    double bytes = strtod(ig_engine_property(engine, "device_memory"), NULL);
    ig_info("Selected Device: %s", ig_engine_property(engine, "device_name"));
    ig_info("Selected Device ID: %s", ig_engine_property(engine, "device_index"));
    ig_info("Compute Capability: %s", ig_engine_property(engine, "compute_capability"));
    ig_info("Plan Target: %s", ig_engine_property(engine, "target"));
    ig_info("SMs: %s", ig_engine_property(engine, "multiprocessors"));
    ig_info("Device Global Memory: %.0f MiB", bytes / (1 << 20));
    ig_info("Integrated: %s", *ig_engine_property(engine, "integrated") == '1' ? "Yes" : "No");
}

void ig_print_device(const ig_engine *engine) {
    ig_info("=== Device Information ===");
    if (ig_is_on_gpu(engine))
        print_gpu(engine);
    else
        ig_info("Selected Device: %s", ig_engine_property(engine, "target"));
    ig_info("CPU Threads: %s", ig_engine_property(engine, "threads"));
    ig_info("%s", "");
}
