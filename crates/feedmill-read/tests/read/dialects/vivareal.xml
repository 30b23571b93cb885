<ListingDataFeed><Listings>
<Listing><ListingID>A1</ListingID><Title>Casa com quintal</Title><TransactionType>Sale/Rent</TransactionType>
  <DetailViewUrl>https://shop.example/a1</DetailViewUrl>
  <Media><Item medium="video">https://shop.example/tour</Item><Item medium="image">https://shop.example/1.jpg</Item></Media>
  <Details><PropertyType>Residential / Home</PropertyType><ListPrice currency="BRL">380000</ListPrice>
    <RentalPrice currency="BRL" period="Monthly">2100</RentalPrice><YearlyTax currency="BRL">900</YearlyTax></Details></Listing>
<Listing><ListingID>A2</ListingID><Title>Sala no centro</Title><TransactionType>For Rent</TransactionType>
  <Details><ListPrice currency="BRL"/><RentalPrice currency="BRL" period="Monthly">1400</RentalPrice>
    <PropertyAdministrationFee currency="BRL">300</PropertyAdministrationFee></Details></Listing>
</Listings></ListingDataFeed>
