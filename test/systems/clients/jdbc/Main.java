import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.stream.Collectors;

/** Places an order with the recipe, and prints it as JSON. Takes a URL, a customer and items. */
final class Main {
  private Main() {}

  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0])) {
      List<String> items = List.of(arguments).subList(2, arguments.length);
      Orders.Placed order = Orders.place(connection, arguments[1], items);
      String lines =
          order.lines().stream().map(id -> "\"" + id + "\"").collect(Collectors.joining(","));

      System.out.printf("{\"id\":\"%d\",\"lines\":[%s]}%n", order.id(), lines);
    }
  }
}
