import idgen.Generator;
import idgen.Ids;

class Example {
  public static void main(String[] arguments) {
    try (Generator generator = Generator.open(System.getenv("REGISTRIES"))) {
      long id = generator.next();
      System.out.println(id + " " + Ids.toText(id) + " " + Ids.timestamp(id));
    }
  }
}
