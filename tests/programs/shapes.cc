/* C++ names: namespaces, overloads, operators, templates and ABI tags. */
#include <string>

#define KEEP __attribute__((noinline))

volatile long sink;

namespace geo
{
struct Shape {
	int sides = 3;
};

struct Label {
	KEEP ~Label()
	{
		sink = id;
	}
	int id;
};

struct Mesh : Shape {
	long vertices = 12;

	KEEP void scale(int by)
	{
		sink = by;
	}
	KEEP void scale(const char *by, long)
	{
		sink = *by;
	}
	KEEP long tag(Label label, const Shape &like, int extra) const
	{
		return label.id + like.sides + extra;
	}
	KEEP std::string name() const
	{
		return "mesh";
	}
};

KEEP Mesh &operator<<(Mesh &mesh, int count)
{
	mesh.vertices += count;
	return mesh;
}

template <typename T> KEEP T twice(T value)
{
	return value + value;
}
} // namespace geo

int main()
{
	geo::Mesh mesh;

	mesh.scale(2);
	mesh.scale(3);
	mesh.scale("half", 0);
	sink = mesh.tag({ 9 }, mesh, 4) + mesh.name().size();
	mesh << 1 << 2 << 3;
	sink = geo::twice(1) + geo::twice(2L);
}
