/* The build's progress bar, which only a terminal gets. */
#ifndef IG_CLI_PROGRESS_H
#define IG_CLI_PROGRESS_H

#include <ingot/ingot.h>

void ig_show_progress(ig_options *options);
/* Makes way for a line of text. */
void ig_erase_progress(void);

#endif
