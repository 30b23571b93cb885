<yml_catalog><shop><offers><offer id="1" group_id="7" available="false"><typePrefix>Фреза</typePrefix><vendor>Nord</vendor>
<model>F-2</model><price>90</price><oldprice>80</oldprice><currencyId>RUR</currencyId><picture>https://shop.example/a.jpg</picture><picture>https://shop.example/b.jpg</picture>
<param name="Цвет">синий</param></offer></offers></shop></yml_catalog>
