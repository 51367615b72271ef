/** Spins in a chain of compiled methods until its input ends. */
public class Busy {
    static volatile long sink;

    static void inner() {
        for (int i = 0; i < 2000; i++) {
            sink += i;
        }
    }

    static void middle() {
        inner();
        sink++;
    }

    static void outer() {
        middle();
        sink++;
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 1000; i++) {
            outer();
        }
        System.out.println("ready");
        while (System.in.available() == 0) {
            for (int i = 0; i < 1000; i++) {
                outer();
            }
        }
    }
}
