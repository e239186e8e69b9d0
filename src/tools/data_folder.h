/* Calibration data in a folder: a .npy file for each sample, or a test_data_set_N folder. */
#ifndef IG_TOOLS_DATA_FOLDER_H
#define IG_TOOLS_DATA_FOLDER_H

#include <ingot/precision.h>

#include "tools/common.h"

/* Lists the samples, and has each build read them one at a time. `arena` must outlive the builds.
 */
ig_status ig_use_data_folder(ig_arena *arena, ig_options *options, const char *folder);

#endif
