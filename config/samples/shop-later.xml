<?xml version="1.0" encoding="UTF-8"?>
<store>
  <created_at>2026-01-12 10:00</created_at>
  <products>
    <product>
      <id>A100</id>
      <name>Moka pot, 3 cups</name>
      <price>24.90</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A101</id>
      <name>Cup &amp; saucer</name>
      <price>8.50</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A102</id>
      <name>Café filter papers</name>
      <price>3.20</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A104</id>
      <name>Milk jug</name>
      <price>12.00</price>
      <availability>in stock</availability>
    </product>
  </products>
</store>
