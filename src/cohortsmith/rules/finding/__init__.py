"""Finding rules in real rows. Each search proposes some, and the rows then confirm them."""
