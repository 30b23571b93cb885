<?xml version="1.0" encoding="UTF-8"?>
<store>
  <created_at>2026-01-12 09:00</created_at>
  <products>
    <product>
      <id>A100</id>
      <name>Moka pot, 3 cups</name>
      <price>24.90</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A101</id>
      <name><![CDATA[Cup & saucer]]></name>
      <price>9.90</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A102</id>
      <name>Café filter papers</name>
      <price>3.20</price>
      <availability>in stock</availability>
    </product>
    <product>
      <id>A103</id>
      <name>Hand grinder</name>
      <price>41.00</price>
      <availability>2 to 3 days</availability>
    </product>
  </products>
</store>
