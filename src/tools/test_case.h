/* Folders in ONNX's test layout: model.onnx beside test_data_set_N/{input,output}_K.pb. */
#ifndef IG_TOOLS_TEST_CASE_H
#define IG_TOOLS_TEST_CASE_H

#include <ingot/ingot.h>

#include "tools/compare.h"

/* The sorted paths of the entries whose names start with `prefix`, hidden ones aside. */
ig_status ig_list_folder(ig_arena *arena, const char *path, const char *prefix, ig_paths *entries);
/* Appends `folder` if it is a case, or else the cases directly inside it, sorted by name. Fails if
 * there are none. */
ig_status ig_find_cases(ig_arena *arena, const char *folder, ig_paths *cases);
const char *ig_case_model(ig_arena *arena, const char *folder);

typedef struct ig_case_result {
    size_t data_sets;
    double worst; /* the largest error, as a share of its tolerance */
} ig_case_result;

/* Runs each data set of a case, on one context, and fails at the first difference. */
ig_status ig_run_case(ig_arena *arena, const ig_engine *engine, const char *folder,
                      ig_tolerance tolerance, ig_case_result *result);

#endif
