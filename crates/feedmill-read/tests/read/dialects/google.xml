<rss xmlns:g="http://base.google.com/ns/1.0"><channel><item>
<g:id>1</g:id><g:item_group_id>G</g:item_group_id><title>Stool</title><link>https://shop.example/1</link>
<description>&lt;p&gt;Solid oak&lt;/p&gt;</description><g:image_link>https://shop.example/a.jpg</g:image_link>
<g:additional_image_link>https://shop.example/b.jpg</g:additional_image_link><g:price>15.00 EUR</g:price><g:sale_price>12.50 EUR</g:sale_price>
<g:availability>in stock</g:availability><g:condition>new</g:condition><g:brand>Nord</g:brand><g:gtin>4006381333931</g:gtin>
<g:shipping><g:price>5 EUR</g:price></g:shipping></item></channel></rss>
