<mywebstore><products><product><id>1</id><name>Shoe</name><price_with_vat>50</price_with_vat><price>40</price>
<category id="3">Shoes</category><availability>Delivery 1 to 3 days</availability><variations>
<variation><variationid>1-40</variationid><size>40</size><quantity>0</quantity></variation>
<variation><variationid>1-41</variationid><size>41</size><quantity>2</quantity><availability>Available from 4 to 6 days</availability></variation>
</variations></product></products></mywebstore>
