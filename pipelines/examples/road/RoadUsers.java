/** The five classes of Augusto and others, "Using Models to Assess Impact of Defective Software". */
public class RoadUsers {
    public static void main(String[] arguments) {
        Manufacturer maker = new Manufacturer("Oakfield");
        Driver driver = new Driver();
        driver.buyFrom(maker);
        System.out.println(driver.drive(120));
    }
}
