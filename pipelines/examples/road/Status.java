public class Status {
    private int kilometres;

    public void add(int more) {
        kilometres += more;
    }

    public int kilometres() {
        return kilometres;
    }
}
