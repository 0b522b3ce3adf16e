public class Manufacturer {
    private final String brand;

    public Manufacturer(String brand) {
        this.brand = brand;
    }

    public Car build() {
        return new Car(brand);
    }
}
