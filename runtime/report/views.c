/* The table of views, and what stands between a view and its output. */
#include "base/text.h"
#include "report/gzip.h"
#include "report/view.h"
#include "tracefile/writer.h"

static struct trace_consumer *json_open(struct sink *sink, const struct view_options *options)
{
	(void)options;
	return trace_writer_new(sink);
}

const struct view views[] = {
	{ "json", ".json", .open = json_open },	   { "complete", NULL, .open = complete_open },
	{ "graph", NULL, .open = graph_open },	   { "calls", NULL, .open = calls_open },
	{ "summary", NULL, .open = summary_open }, { "folded", ".folded", .draw = folded_draw },
	{ "flame", ".svg", .draw = flame_draw },   { 0 },
};

const struct view *view_named(const char *name)
{
	for (const struct view *view = views; view->name; view++)
		if (text_is(view->name, name))
			return view;
	return NULL;
}

const struct view *view_for_file(const char *path)
{
	char *plain = xstrndup(path, strlen(path) - (text_ends(path, ".gz") ? strlen(".gz") : 0));
	const struct view *view = views;

	while (view->name && !(view->extension && text_ends(plain, view->extension)))
		view++;
	free(plain);
	return view->name ? view : NULL;
}

void view_draw(struct sink *sink, const struct view_options *options, const struct stack_tree *tree)
{
	if (options->gzip) {
		struct gzip *gzip = gzip_open(sink);

		options->view->draw(gzip_input(gzip), tree);
		gzip_finish(gzip);
		gzip_free(gzip);
	} else {
		options->view->draw(sink, tree);
	}
	sink_flush(sink);
}

struct compressed_view {
	struct trace_consumer consumer, *view;
	struct gzip *gzip;
};

static void compressed_event(struct trace_consumer *consumer, const struct trace_event *event)
{
	struct trace_consumer *view = ((struct compressed_view *)consumer)->view;

	view->event(view, event);
}

static void compressed_finish(struct trace_consumer *consumer, const struct trace_totals *totals)
{
	struct compressed_view *compressed = (struct compressed_view *)consumer;

	compressed->view->finish(compressed->view, totals);
	gzip_finish(compressed->gzip);
}

static void compressed_free(struct trace_consumer *consumer)
{
	struct compressed_view *compressed = (struct compressed_view *)consumer;

	compressed->view->free(compressed->view);
	gzip_free(compressed->gzip);
	free(compressed);
}

static struct trace_consumer *open_plain(struct sink *sink, const struct view_options *options)
{
	const struct view *view = options->view;

	return view->open ? view->open(sink, options) : tree_builder_new(sink, view->draw);
}

struct trace_consumer *view_open(struct sink *sink, const struct view_options *options)
{
	if (!options->gzip)
		return open_plain(sink, options);

	struct compressed_view *compressed = xzalloc(sizeof(*compressed));

	compressed->consumer =
		(struct trace_consumer){ compressed_event, compressed_finish, compressed_free };
	compressed->gzip = gzip_open(sink);
	compressed->view = open_plain(gzip_input(compressed->gzip), options);
	return &compressed->consumer;
}
