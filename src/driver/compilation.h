/* What the driver's files share: everything that lives as long as one compilation. */
#pragma once

#include "driver/compile.h"
#include "lang/parse.h"
#include "lang/unit.h"

struct compilation {
	const struct compile_options *options;
	struct diags diags;
	struct unit unit;
	struct parse_env parser;
	struct probe_env probes;
	size_t absent_errors; /* of diags.errors, those that say a probe is not there */
};

/* compilation.c */
void compilation_open(struct compilation *c, const struct compile_options *options);
/* Reads the script and its settings. */
bool compilation_parse(struct compilation *c);
/* Prints the diagnostics, and frees all but a plan that was taken out of the unit. */
enum compile_result compilation_close(struct compilation *c);

/* points.c: @text as written. Returns false after an error. */
bool point_parse(struct compilation *c, struct span span, const char *text, struct point *out);
/* Reports an empty @list as an error, or else as a warning. */
void point_report_absent(struct compilation *c, const struct point *point,
			 const struct site_list *list, bool is_error);

/* sites.c: makes the unit's handlers and programs, and the plan's sites and attachments. */
void sites_resolve(struct compilation *c);
