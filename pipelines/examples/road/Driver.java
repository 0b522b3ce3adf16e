public class Driver {
    private Car car;

    public void buyFrom(Manufacturer maker) {
        car = maker.build();
    }

    public String drive(int kilometres) {
        car.travel(kilometres);
        return car.describe();
    }
}
