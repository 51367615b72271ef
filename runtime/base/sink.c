/* Buffered output to a descriptor. */
#include "base/sink.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

int sink_flush(struct sink *sink)
{
	if (sink->drain)
		sink->drain(sink);
	if (sink->fd < 0)
		return sink->error;
	for (size_t done = 0; done < sink->buf.len && !sink->error;) {
		ssize_t wrote = write(sink->fd, sink->buf.data + done, sink->buf.len - done);

		if (wrote >= 0) {
			done += wrote;
			sink->total += wrote;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = sink->fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			sink->error = -errno;
		}
	}
	sink->buf.len = 0;
	return sink->error;
}
