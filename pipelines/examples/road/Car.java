public class Car {
    private final String brand;
    private final Status status = new Status();

    public Car(String brand) {
        this.brand = brand;
    }

    public void travel(int kilometres) {
        status.add(kilometres);
    }

    public String describe() {
        return brand + " after " + status.kilometres() + " km";
    }
}
