/* Chooses the form of the output, which depends on what there is to show. */
#include "cli/format.h"

#include "report/profile.h"

/* NULL for none, and for `-f text`. */
static const struct view *view_asked_for(const struct options *options)
{
	const struct view *view = NULL;

	if (options->format)
		return view_named(options->format);
	if (options->tracer.output)
		view = view_for_file(options->tracer.output);
	return !view && options->is_sorted ? view_named("summary") : view;
}

static bool check_sort(const struct options *options, const struct view *view)
{
	if (!options->is_sorted || view == view_named("summary"))
		return true;
	log_error("--sort orders a trace's summary, and the output is %s",
		  view ? view->name : "text");
	return false;
}

static bool use_view(struct options *options, const struct view *view)
{
	options->tracer.view.view = view;
	options->tracer.view.gzip =
		options->tracer.output && text_ends(options->tracer.output, ".gz");
	return check_sort(options, view);
}

static bool choose_for_trace(struct options *options, const char *usual)
{
	const struct view *view = view_asked_for(options);

	if (!view && options->format) {
		log_error("a trace has no format `%s`; graph, calls and summary show it as text",
			  options->format);
		return false;
	}
	return use_view(options, view ? view : view_named(usual));
}

bool format_choose_for_report(struct options *options)
{
	return choose_for_trace(options, "summary");
}

bool format_choose_for_script(struct options *options, const struct plan *plan)
{
	const struct view *view = view_asked_for(options);

	if (plan->has_timeline)
		return choose_for_trace(options, "json");
	if (trace_filters_any(options->tracer.filters)) {
		log_error("--depth, --min-time, --skip and --under filter a trace, and the script "
			  "makes none: add trace()");
		return false;
	}
	if (!view || view == view_named("json")) {
		if (options->tracer.output && text_ends(options->tracer.output, ".gz")) {
			log_error("only a trace or a view of stacks can be compressed; pipe the "
				  "script's text to gzip");
			return false;
		}
		options->tracer.json = view && options->format;
		return check_sort(options, view);
	}
	if (view->draw && profile_is_possible(plan))
		return use_view(options, view);
	log_error("%s shows a trace%s, and the script makes none", view->name,
		  view->draw ? " or a map of stacks such as `@[kstack, ustack] = count()`" : "");
	return false;
}
