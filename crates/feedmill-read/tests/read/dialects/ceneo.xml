<offers><o id="1" url="https://shop.example/1" price="12.90" avail="1" stock="3"><name>Kubek</name><imgs><main url="https://shop.example/a.jpg"/><i url="https://shop.example/b.jpg"/></imgs>
<attrs><a name="Producent">Nord</a><a name="EAN">5901234123457</a></attrs></o>
<o id="2" price="1" avail="110"><name>Miska</name></o><o id="3" price="1" avail="7"><name>Nóż</name></o>
<o id="4" price="1" avail="99" stock="1"><name>Taca</name></o></offers>
