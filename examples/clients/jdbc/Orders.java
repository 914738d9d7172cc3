import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;

// Naming the key makes the driver add RETURNING, for a batch too.  For JSON, use Long.toString(id).
class Orders {
  record Placed(long id, List<Long> lines) {}

  static Placed place(Connection connection, String customer, List<String> items)
      throws SQLException {
    String[] key = {"id"};
    try (var order = connection.prepareStatement("INSERT INTO orders (customer) VALUES (?)", key);
        var line =
            connection.prepareStatement("INSERT INTO lines (order_id, item) VALUES (?, ?)", key)) {
      order.setString(1, customer);
      order.executeUpdate();
      long id = keys(order).get(0);

      for (String item : items) {
        line.setLong(1, id);
        line.setString(2, item);
        line.addBatch();
      }
      line.executeBatch();
      return new Placed(id, keys(line));
    }
  }

  static List<Long> keys(Statement statement) throws SQLException {
    var ids = new ArrayList<Long>();
    try (ResultSet keys = statement.getGeneratedKeys()) {
      while (keys.next()) {
        ids.add(keys.getLong(1));
      }
    }
    return ids;
  }
}
