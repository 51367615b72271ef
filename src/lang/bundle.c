/* Finding a script that is built in. scripts/embed writes the tables. */
#include "lang/bundle.h"

#include "base/text.h"

const struct source *bundle_find(const struct source *table, const char *name)
{
	for (; table->name; table++)
		if (text_is(table->name, name))
			return table;
	return NULL;
}

bool bundle_holds(const struct source *source)
{
	return source == bundle_find(bundled_tools, source->name) ||
	       source == bundle_find(bundled_libraries, source->name);
}

const char *bundle_nearest(const struct source *table, const char *name)
{
	struct nearest search = { .wanted = name };

	for (; table->name; table++)
		nearest_offer(&search, table->name);
	return search.best;
}
